"""Hand-written JSON as a tree that knows each value's line, and keeps keys that repeat."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ferrule.config.files import merge_fault, read_text
from ferrule.config.loose_json import MAX_DEPTH, NotJson, TooDeep, decode
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import encodable

_TOKEN = (
    r"(?s)//[^\n\r\u2028\u2029]*|/\*.*?(?:\*/|\Z)"
    r"""|("(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[][{}]|[^][{}\s\ufeff,:/"']+)"""
)


class Node(Struct, frozen=True):
    value: Any
    name: str
    """Its key as it was written. A list's items have the list's."""
    origin: str
    line: int = 0
    """0 for a value that came from no text."""
    children: tuple["Node", ...] = ()

    @classmethod
    def of(cls, value: Any, origin: object, name: str = "", line: int = 0) -> "Node":
        """For a value that is already parsed."""
        pairs = value.items() if isinstance(value, dict) else []
        if isinstance(value, list | tuple):
            value = list(value)
            pairs = [(name, item) for item in value]
        children = tuple(cls.of(item, origin, str(key), line) for key, item in pairs)
        return cls(value, name, str(origin), line, children)

    @property
    def place(self) -> str:
        return f"{self.origin}, line {self.line}" if self.line else self.origin

    def holding(self, value: Any) -> "Node":
        """Another value in this one's place."""
        return Node.of(value, self.origin, self.name, self.line)

    def with_fields(self, fields: dict[str, "Node"]) -> "Node":
        """An object in this one's place, whose members keep their own lines."""
        children = tuple(replace(node, name=key) for key, node in fields.items())
        return replace(self, value={it.name: it.value for it in children}, children=children)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def fields(self) -> dict[str, "Node"]:
        """An object's members. Raises `BadValue` for a key with two different values."""
        if not isinstance(self.value, dict):
            raise BadValue(self, f"{self.name or 'it'} must be an object in {{ }}.")
        found: dict[str, Node] = {}
        for child in self.children:
            add_field(found, child.name, child)
        return found

    def unambiguous(self) -> Any:
        """The value, if no key in it has two."""
        for node in self.walk():
            if isinstance(node.value, dict):
                node.fields()
        return self.value


class BadValue(FerruleError):
    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(encodable(f"{node.place}: {reason}"))
        self.place = node.place
        self.reason = reason

    def costing(self, loss: str) -> str:
        """The message, with what the fault costs, such as `hook 2 is skipped`."""
        return encodable(f"{self.place}: {loss}: {self.reason}")


def add_field(fields: dict[str, Node], key: str, node: Node) -> None:
    first = fields.setdefault(key, node)
    if first is not node and repr(first.value) != repr(node.value):
        also = f", also on line {first.line}" if first.line != node.line else ""
        raise BadValue(node, f"the key {node.name!r} is given twice{also}. Keep one.")


def parse_document(text: str, origin: object) -> Node:
    """A JSON object that may hold comments and trailing commas. A blank text is `{}`."""
    tokens = _tokens(text)
    try:
        if not text.strip() or not re.sub(r"(?m)^[ \t]*//.*", "", text).strip():
            return Node({}, "", str(origin), 1)
        is_object = isinstance(decode(text), dict)
    except TooDeep:
        raise FerruleError(f"{origin}: nested deeper than {MAX_DEPTH} levels.") from None
    except NotJson as error:
        raise FerruleError(_syntax_fault(text, origin, str(error))) from None
    if not is_object:
        raise FerruleError(f"{origin}, line 1: expected a JSON object in {{ }}.")
    return _node(*next(tokens), tokens, "", str(origin))


def read_document(path: Path) -> Node:
    """`parse_document` of a file. A missing file is `{}`."""
    return parse_document(read_text(path), path) if path.exists() else Node({}, "", str(path))


def parse_json(text: str, origin: object) -> Json:
    """The plain value of a document, in which no key may repeat."""
    value: Json = parse_document(text, origin).unambiguous()
    return value


def opening_of(text: str, keys: Sequence[str]) -> int:
    """Where the content of the object or list under these keys begins. It is known to be there."""
    path: list[str | None] = []
    before = ""
    for token in (it for it in re.finditer(_TOKEN, text) if it[1]):
        if token[1] in ("{", "["):
            is_named = path and text[: token.start()].rstrip()[-1] != "," and before not in "{}[]"
            path.append(next(iter(decode(f"{{{before}:0}}"))) if is_named else None)
            if path[1:] == list(keys):
                return token.end()
        elif token[1] in ("}", "]"):
            path.pop()
        before = token[1]
    raise FerruleError(f"{'.'.join(keys)} was not found.")


def object_at(text: str, keys: Sequence[str]) -> tuple[int, dict[str, tuple[int, int]]] | None:
    """Where the content of the object under these keys begins, and each member's span, by its key.

    The text is known to be valid.
    """
    tokens = (it for it in re.finditer(_TOKEN, text) if it[1])
    opening, wanted, members = next(tokens, None), list(keys), dict[str, tuple[int, int]]()
    while opening and (key := next(tokens))[1] != "}":
        (name,), last = decode(f"{{{key[1]}:0}}"), next(tokens)
        if wanted[:1] == [name] and last[1] == "{":
            opening, wanted, members = last, wanted[1:], {}
            continue
        depth = int(last[1] in ("{", "["))
        while depth:
            last = next(tokens)
            depth += (last[1] in ("{", "[")) - (last[1] in ("}", "]"))
        members[name] = key.start(), last.end()
    return (opening.end(), members) if opening and not wanted else None


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    """Brackets, keys and scalars with their lines. The text is known to be valid."""
    line, position = 1, 0
    for token in re.finditer(_TOKEN, text):
        if token[1]:
            line, position = line + text.count("\n", position, token.start()), token.start()
            yield token[1], line


def _node(token: str, line: int, rest: Iterator[tuple[str, int]], name: str, origin: str) -> Node:
    if token not in ("{", "["):
        return Node(decode(token), name, origin, line)
    children = []
    while (inner := next(rest))[0] not in ("}", "]"):
        if token == "[":
            children.append(_node(*inner, rest, name, origin))
        else:
            (key,) = decode(f"{{{inner[0]}:0}}")
            children.append(_node(next(rest)[0], inner[1], rest, key, origin))
    value = [it.value for it in children] if token == "[" else {c.name: c.value for c in children}
    return Node(value, name, origin, line, tuple(children))


def _syntax_fault(text: str, origin: object, message: str) -> str:
    if conflict := merge_fault(text, origin):
        return conflict
    near = re.search(r" near (\d+)", message)
    at = max(int(near[1]) - 1, 0) if near else len(text)
    if message.startswith(("Unclosed", "No JSON")):
        cause = "a bracket, a quote or a comment is not closed"
    elif message.startswith("Extra data"):
        cause = "there is text after the closing }"
    elif "comma" in message:
        cause = "a comma or a closing bracket is missing here or just before"
    elif "colon" in message:
        cause = "a colon is missing after a key"
    else:
        cause = f"{text[at : at + 1]!r} is not expected here. Put text in straight quotes"
    line = text.count("\n", 0, at) + 1
    return f"{origin}, line {line}: not valid JSON: {cause}."
