"""Paths as models write them."""

import os
import re
from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.text import encodable
from ferrule.system.sandbox.confinement import Confinement


class Locator:
    """Takes any path that a tool or a command has printed."""

    def __init__(self, session: SessionContext, places: Places, sandbox: Confinement) -> None:
        self._session = session
        self._places = places
        self._sandbox = sandbox

    def find(self, written: str) -> tuple[Path, int]:
        """The path, and the line that `file.py:12` names, or 0."""
        path = self._resolve(written)
        if (cited := re.fullmatch(r"(.+?):(\d{1,9})([:-].*)?", written)) and not exists(path):
            file = self._resolve(cited[1])
            return (file, int(cited[2])) if exists(file) else (path, 0)
        return path, 0

    def writable(self, written: str) -> Path:
        """Refuses a made-up prefix such as `/home/user/`, which no user would want created."""
        if written.endswith("/"):
            raise ToolError(
                f"{written} names a folder. Write a file in it, and the folder is made."
            )
        path, _ = self.find(written)
        if not path.is_relative_to(self._places.workspace):
            is_home = path.parts[1:2] in (("home",), ("Users",))
            top = Path(*path.parent.parts[: 3 if is_home else 2])
            if not top.exists():
                raise ToolError(
                    f"{top} does not exist. Use a path relative to the project folder, "
                    f"such as {path.name}"
                )
        return path

    def name(self, path: Path) -> str:
        if path.is_relative_to(self._places.workspace):
            return encodable(str(path.relative_to(self._places.workspace)))
        return encodable(str(self._sandbox.as_commands_name_it(path)))

    def _resolve(self, written: str) -> Path:
        """`/tmp` is the session's own, as for commands, unless the user's own `/tmp` is meant."""
        if found := re.match(r"\$(TMPDIR|\{TMPDIR\})(/|$)", written):
            return self._sandbox.temporary() / written[found.end() :]
        path = self._places.resolve(written)
        own = None if path.is_relative_to(self._places.workspace) else self._sandbox.in_tmp(path)
        if own is None or exists(own):
            return own or path
        is_named = any(str(path) in prompt.text for prompt in self._session.prompts)
        return path if is_named or exists(Path(*path.parts[:3])) else own


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (it takes any text)
