"""Remembers what the sandbox kept from a command, so that running it again asks for just that."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.contracts.text import encodable
from ferrule.system.spawner import Access

_FROZEN = (
    r"Read-only file system|resource busy|cross-device|readonly database|\bE(ROFS|BUSY|XDEV)\b"
)
_HIDDEN = r"Permission denied|not permitted|unsupported file type|only add regular files|\bEACCES\b"
_UNREADABLE_OBJECT = (
    r"(?m)^(fatal|error): .*(corrupt|unable to (read|open|access)|bad (object|file)|invalid object|"
    r"unknown object type|cannot read|failed to (read|copy)|not a git repository)"
)
_AGAIN = "run the same command again, and the user is asked"


class Stop(Struct, frozen=True):
    unrestorable: str = ""
    """A path of which there is no copy, and that the command tried to change."""
    secrets: str = ""
    """A secret file that it tried to read, as it is or was."""

    @property
    def concern(self) -> str:
        """For the question."""
        parts = (
            self.unrestorable
            and f"it may change {self.unrestorable}, which has no copy, so this cannot be undone",
            self.secrets and f"it would see secret files, such as {self.secrets}",
        )
        return "; ".join(filter(None, parts))


class Stops:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._by_line: dict[str, Stop] = {}

    def take(self, line: str) -> Stop:
        """What stopped this line, or a line that it was a part of."""
        known = next((it for it in self._by_line if line.strip() in _parts(it)), "")
        return self._by_line.pop(known, Stop())

    def note(
        self,
        line: str,
        output: str,
        granted: Stop,
        access: Access,
        unrestorable: Sequence[Path],
        history: Sequence[str],
    ) -> str:
        """Looks for the sandbox in a command's output, and returns what to tell the model."""
        tail, hints = output[-8_000:], []
        frozen, secret = granted.unrestorable, granted.secrets
        if unrestorable and re.search(_FROZEN, tail):
            named = (it for it in unrestorable if it.name in tail or it.name in line)
            frozen = self._name(next(named, unrestorable[0]))
            hints.append(
                f"{frozen} is read-only, because it is too large to copy and a change could not be "
                f"undone. To change it, {_AGAIN}."
            )
        refusals = "\n".join(it for it in tail.splitlines() if re.search(_HIDDEN, it))
        files = (
            self._name(it) for it in access.hidden if it.name in refusals and ".git" not in it.parts
        )
        if history and re.search(_UNREADABLE_OBJECT, tail):
            secret = history[0]
            hints.append(
                f"Nothing is corrupt: git's versions of secret files such as {secret} are hidden. "
                f"Name other files after --. If you need those too, {_AGAIN}."
            )
        elif _covers_objects(access) and re.search(_UNREADABLE_OBJECT, tail):
            hints.append(
                "Nothing is corrupt: git's versions of files that a deny rule closes are hidden. "
                "Name other files after --."
            )
        elif not access.read_only and (name := next(files, "")):
            secret = name
            hints.append(f"{name} is a secret file, and is hidden. If it is needed, {_AGAIN}.")
        if frozen or secret:
            self._by_line[line.strip()] = Stop(frozen, secret)
        return " ".join(hints)

    def _name(self, path: Path) -> str:
        return encodable(str(path).removeprefix(f"{self._workspace}/"))


def _covers_objects(access: Access) -> bool:
    return any(it.parent.parent.name == "objects" for it in (*access.hidden, *access.replaced))


def _parts(line: str) -> list[str]:
    return [line, *(part.strip() for part in re.split(r"&&|\|\||[;\n]", line))]
