"""The git commands of a line, each with the folder in which it will most likely run."""

from pathlib import Path

from msgspec import Struct

from ferrule.policy.loose import loosely
from ferrule.system.protected import real

_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


class GitCommand(Struct, frozen=True):
    folder: Path
    action: str
    arguments: tuple[str, ...]

    @property
    def operands(self) -> list[str]:
        return [it for it in self.arguments if it == "-" or not it.startswith("-")]


def folders_of(line: str, workspace: Path) -> list[Path]:
    """The workspace, and then where each `cd` leads."""
    folders = [workspace]
    for words in loosely(line).commands:
        if words[0] in ("cd", "pushd") and len(words) == 2 and "\0" not in words[1]:
            folders.append(real(folders[-1] / words[1]))
    return folders


def git_commands(line: str, workspace: Path) -> list[GitCommand]:
    start, found = folders_of(line, workspace)[-1], dict[tuple[str, ...], GitCommand]()
    for program, *words in loosely(line).commands:
        folder = start
        while program == "git" and len(words) > 1 and words[0].startswith("-"):
            folder = real(folder / words[1]) if words[0] == "-C" else folder
            words = words[2 if words[0] in _OPTIONS_WITH_VALUE else 1 :]
        if program == "git" and words:
            # A command comes first as it was written, and then again without its options.
            found.setdefault(tuple(words), GitCommand(folder, words[0], tuple(words[1:])))
    return list(found.values())
