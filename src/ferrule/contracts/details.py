"""What a result or a note says, for code to read. The model is sent only the text."""

from msgspec import Struct


class _Details(Struct, frozen=True, omit_defaults=True):
    """Paths and positions, and never a second copy of the text."""


class FilePage(_Details, tag="file_page", frozen=True):
    path: str
    first: int
    following: int | None
    """The first line of the next page, if there is one."""
    length: int
    """So many characters of the text are the file's. Remarks follow them."""
    version: str = ""
    """A digest of the whole file. Empty for a folder, and for a file that no window could hold."""
    hides: bool = False
    """Redaction has changed it, or the text around it."""


class FileChange(_Details, tag="file_change", frozen=True):
    path: str
    version: str
    edited: str = ""
    """The version that an edit began with. Empty if all of the text was given."""


class MissingFile(_Details, tag="missing_file", frozen=True):
    nearest: tuple[str, ...] = ()


class Matches(_Details, tag="matches", frozen=True):
    files: tuple[str, ...] = ()


class Candidates(_Details, tag="candidates", frozen=True):
    """Skills that may fit."""

    ids: tuple[str, ...] = ()


class SkillBody(_Details, tag="skill_body", frozen=True):
    """Where in the text the skill's own instructions lie."""

    start: int
    end: int


Details = FilePage | FileChange | MissingFile | Matches | Candidates | SkillBody
