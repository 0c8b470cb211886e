"""Reads a `tools/` folder: scripts and their sidecar files."""

import codecs
import os
import re
from pathlib import Path

from msgspec import Struct

from ferrule.config.document import BadValue, read_document
from ferrule.config.files import Warn, read_text
from ferrule.contracts.errors import FerruleError, in_words
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.system.disk.litter import is_litter

GATES = {"read": 0, "write": 1, "shell": 2}
INTERPRETERS = {".sh": "sh", ".bash": "bash", ".py": "python3", ".js": "node"}

_SIDECARS = (".md", ".json", ".meta", "~")
_MOST_SIDECAR_BYTES = 64_000
_SCHEMA_VALUES = {
    "type": "string, number, integer, boolean, array, object or null",
    "required": "a list of names, beside properties",
    "enum": "a list in [ ]",
    "pattern": "a regular expression",
    "": "a schema whose every $ref points within the file",
}


class Script(Struct, frozen=True):
    name: str
    path: Path
    description: str
    schema: Json
    kind: str
    first_line: bytes

    @property
    def flaw(self) -> str:
        """What is wrong with the way in which it was saved. Python and Node do not mind."""
        if self.path.suffix in (".py", ".js"):
            return ""
        if self.first_line.startswith(codecs.BOM_UTF8):
            return f"{self.path} starts with a BOM, which a shell cannot read. Save it without."
        if self.first_line.endswith(b"\r\n") and b"\0" not in self.first_line:
            return f"{self.path} has Windows line ends, which a shell cannot read. Save it with LF."
        return ""

    def schema_fault(self) -> str:
        """Not looked for when the script is read, since the library is slow to import."""
        import jsonschema_rs

        from ferrule.config.values import bad_value

        try:
            jsonschema_rs.validator_for(self.schema, offline=True)
        except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError) as error:
            node = read_document(self.path.with_suffix(".schema.json"))
            for step in getattr(error, "instance_path", ()):
                members = dict(enumerate(node.children)) if type(step) is int else node.fields()
                node = members.get(step, node)
            wanted = _SCHEMA_VALUES.get(node.name, "as JSON Schema defines it")
            return f"{bad_value(node, wanted)} The tool does not run until that is mended."
        return ""


def script_files(folder: Path) -> list[Path]:
    """Scripts, and files that look as if they were meant to be."""
    return [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith(".")
        and not path.name.endswith(_SIDECARS)
        and not is_litter(path.name)  # Trust does not cover it.
        and not path.is_dir()
        and (
            os.access(path, os.X_OK)
            or path.suffix in INTERPRETERS
            or not (path.suffix or path.name.isupper())
        )
    ]


def read_script(path: Path, warn: Warn) -> Script | None:
    try:
        if not path.is_file():
            raise FerruleError("it is a link that leads nowhere, or not a regular file.")
        if not os.access(path, os.X_OK):
            raise FerruleError(f"it is not executable. Run: chmod +x {path}")
        if not is_legal(path.stem):
            raise FerruleError("a tool's name has up to 64 letters, digits, _ and -. Rename it.")
        description = _sidecar(path, ".md").strip() or f"Run the script {path.name}."
        with path.open("rb") as file:
            first_line = file.readline(200)
        script = Script(path.stem, path, description, _schema(path), _kind(path), first_line)
    except (FerruleError, OSError) as error:
        warn(f"The script tool {path} is skipped: {in_words(error)}")
        return None
    if script.flaw:
        warn(script.flaw)
    return script


def is_legal(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name))


def _sidecar(script: Path, suffix: str) -> str:
    path = script.with_suffix(suffix)
    return read_text(path, _MOST_SIDECAR_BYTES) if path.exists() else ""


def _schema(script: Path) -> Json:
    document = read_document(script.with_suffix(".schema.json"))
    written = document.unambiguous()
    schema: Json = {"type": "object", "properties": {}} | written
    if "properties" not in written:
        schema.setdefault("additionalProperties", True)
    if schema["type"] != "object":
        raise BadValue(document.fields()["type"], 'type must be "object", with properties.')
    if not isinstance(schema["properties"], dict):
        raise BadValue(document.fields()["properties"], "properties must be an object in { }.")
    return schema


def _kind(script: Path) -> str:
    """The kind may be what keeps a script from writing, so an unclear one is not guessed."""
    text = re.sub(r"#.*", "", _sidecar(script, ".meta")).lower()
    named = list(re.finditer(r"""\bkind["']?\s*[=:]\s*["']?(\w+)""", text))
    kinds = {it[1] for it in named} or {text.strip().strip("\"'") or "shell"}
    if len(kinds) > 1 or not kinds <= GATES.keys():
        line = text.count("\n", 0, named[-1].start() if named else 0) + 1
        raise FerruleError(
            f"{script.with_suffix('.meta')}, line {line}: kind is "
            f"{one_line(' and '.join(sorted(kinds)), 40)!r}, but must be read, write or shell."
        )
    return kinds.pop()
