"""Adds and removes one server in the text of a JSON or TOML file, and keeps every other byte."""

import json
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.config.document import object_at
from ferrule.config.loose_json import NotJson, decode
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table

_COMMA = re.compile(r"(?s)(?:\s|//[^\n]*|/\*.*?\*/)*+,")
_HEADER = r"(?m)^[ \t]*\[\[?[^\n=]*\][ \t]*(#.*)?\r?$"
_REMARKS_AT_END = r"(?m)(^[ \t]*(#.*)?\r?\n)*\Z"


class ServerText(Struct):
    """The text of a file, and the keys that lead to its servers."""

    path: Path
    text: str
    keys: Sequence[str]

    def value(self) -> Json:
        text = self.text.removeprefix("\ufeff")
        try:
            if self._is_toml:
                return tomllib.loads(text)
            return table(decode(text)) if self._has_object() else {}
        except (tomllib.TOMLDecodeError, NotJson):
            raise self._unusual() from None

    def servers(self) -> Json:
        return table(self.value(), *self.keys)

    def add(self, name: str, entry: Json) -> None:
        if self._is_toml:
            lines = [f"{key} = {json.dumps(it, ensure_ascii=False)}" for key, it in entry.items()]
            written = "\n".join([f"[{'.'.join(self.keys)}.{name}]", *lines, ""])
        else:
            written = f"{json.dumps(name)}: {json.dumps(entry, ensure_ascii=False)}"
        self.put_back(name, written.replace("\n", self._line_end))

    def put_back(self, name: str, written: str) -> None:
        """`written` is a server with its name, as `remove` gave it."""
        before, end = self.servers(), self._line_end
        if self._is_toml:
            gap = end * (1 if self.text.endswith("\n") else 2) if self.text else ""
            self.text += gap + written
        else:
            self.text += "" if self._has_object() else f"{{}}{end}"
            self._insert(self.keys, written)
        self._check(before, name, is_there=True)

    def remove(self, name: str) -> str:
        before = self.servers()
        written = self._cut_tables(name) if self._is_toml else self._cut_member(name)
        self._check(before, name, is_there=False)
        return written

    @property
    def _is_toml(self) -> bool:
        return self.path.suffix == ".toml"

    @property
    def _line_end(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    def _has_object(self) -> bool:
        return object_at(self.text, ()) is not None

    def _insert(self, keys: Sequence[str], written: str) -> None:
        if (found := object_at(self.text, keys)) is None:
            if keys[-1] in table(self.value(), *keys[:-1]):
                raise self._unusual()
            self._insert(keys[:-1], f"{json.dumps(keys[-1])}: {{}}")
            return self._insert(keys, written)
        (start, members), end = found, self._line_end
        step = re.search(r'(?m)^([ \t]+)"', self.text)
        indent = (step[1] if step else "  ") * (len(keys) + 1)
        closing = end + indent[: len(indent) // (len(keys) + 1) * len(keys)]
        after = "," if members else closing * self.text.startswith("}", start)
        self.text = f"{self.text[:start]}{end}{indent}{written}{after}{self.text[start:]}"
        return None

    def _cut_member(self, name: str) -> str:
        text, (_, members) = self.text, object_at(self.text, self.keys) or (0, {})
        start, end = members[name]
        earlier = [stop for _, stop in members.values() if stop < start]
        head, tail = re.sub(r"\r?\n[ \t]*\Z", "", text[:start]), text[end:]
        if not re.match(r"[ \t]*,?[ \t]*\r?\n", tail):  # Something else shares its line.
            head = text[:start]
        if comma := _COMMA.match(tail):
            tail = tail[: comma.end() - 1] + tail[comma.end() :]
        elif earlier and (comma := _COMMA.match(head, max(earlier))):
            head = head[: comma.end() - 1] + head[comma.end() :]
        self.text = head + tail
        return text[start:end]

    def _cut_tables(self, name: str) -> str:
        """Its table and those below it. Comments at a table's end belong to the next."""
        own = rf"""\s*\[\s*{self.keys[0]}\s*\.\s*["']?{re.escape(name)}["']?\s*[.\]]"""
        starts = [0, *(it.start() for it in re.finditer(_HEADER, self.text)), len(self.text)]
        kept, cut = "", ""
        for part in map(self.text.__getitem__, map(slice, starts, starts[1:])):
            body = re.sub(_REMARKS_AT_END, "", part, count=1) if re.match(own, part) else ""
            kept, cut = kept + part[len(body) :], cut + body
        self.text = kept
        return cut

    def _check(self, before: Json, name: str, *, is_there: bool) -> None:
        after = self.servers()
        if (name in after) != is_there or after | {name: None} != before | {name: None}:
            raise self._unusual()

    def _unusual(self) -> FerruleError:
        return FerruleError(
            f"{self.path} cannot be changed safely: its `{self.keys[0]}` is written in an unusual "
            "way. Give each server a table or an object of its own. Nothing was changed."
        )
