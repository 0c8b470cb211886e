"""What a plugin's manifest and its marketplace entry declare. Neither has to exist."""

import os
from collections.abc import Iterator
from pathlib import Path

from ferrule.catalog.plugins.agent_plugins import InvalidManifest
from ferrule.catalog.plugins.formats import CLAUDE, COPILOT, PORTABLE, PluginFormat, formats_of
from ferrule.catalog.types.parts import Part, PartKind
from ferrule.config.document import parse_document
from ferrule.config.files import read_text
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import encodable, one_line


def text_of(fields: Json, key: str) -> str:
    value = fields.get(key)
    if isinstance(value, list):
        value = " ".join(it for it in value if isinstance(it, str))
    return encodable(one_line(value, 1_000)) if isinstance(value, str) else ""


class Manifest:
    """It also collects the parts that are found, so that each fault is named beside them."""

    def __init__(self, root: Path, entry: Json, layout: PluginFormat | None = None) -> None:
        """Raises `InvalidManifest` where its format says that nothing of it may be used."""
        self.root = Path(os.path.realpath(root))
        self.entry = entry
        self.parts: list[Part] = []
        self.own: Json = {}
        found = [layout] if layout else formats_of(lambda name: os.path.lexists(root / name))
        self.format, *self.other_formats = found or [CLAUDE]
        if found:
            self._read(self.format.manifest)

    def _read(self, name: str) -> None:
        try:
            given = parse_document(read_text(self.root / name), name).value
        except FerruleError as error:
            if self.format is PORTABLE:
                raise InvalidManifest(self.cleaned(str(error))) from None
            self.refuse("other", name, f"{error} The usual folders are read")
            return
        if self.format is PORTABLE and "$schema" not in given:
            if self.other_formats:
                self.format = self.other_formats.pop(0)
                self._read(self.format.manifest)
                return
            if given.keys() & {"skills", "commands", "agents", "hooks", "mcpServers"}:
                self.format = COPILOT
        self.own = self.format.read(given)

    def declared(self, key: str) -> list[object]:
        said = [self.entry] if self.entry.get("strict") is False else [self.own, self.entry]
        values = [it[key] for it in said if it.get(key)]
        return [it for value in values for it in (value if isinstance(value, list) else [value])]

    def paths(self, key: str, kind: PartKind) -> Iterator[Path]:
        for value in self.declared(key):
            if path := self.path(value, kind):
                yield path

    def path(self, value: object, kind: PartKind) -> Path | None:
        """The real path of a declared file or folder."""
        if not isinstance(value, str) or "\0" in value:
            self.refuse(kind, one_line(str(value), 80), "only a path is supported here")
            return None
        relative = encodable(value).removeprefix("${CLAUDE_PLUGIN_ROOT}/")
        path = Path(os.path.realpath(self.root / relative))
        if not path.is_relative_to(self.root):
            self.refuse(kind, value, "it lies outside the plugin")
        elif not os.path.exists(path):  # noqa: PTH110 (it takes any text)
            self.refuse(kind, value, "the manifest names it, but it does not exist")
        else:
            return path
        return None

    def usual(self, *names: str) -> list[Path]:
        return [Path(os.path.realpath(it)) for name in names if (it := self.root / name).exists()]

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.root))

    def cleaned(self, text: str) -> str:
        """Without the stage's path."""
        return encodable(text.replace(f"{self.root}/", ""))

    def refuse(self, kind: PartKind, name: str, problem: str, path: str = "") -> None:
        problem = self.cleaned(problem).removesuffix(".")
        self.parts.append(Part(kind, encodable(name[:200]), path, problem=problem))
