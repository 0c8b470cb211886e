"""Simpler copies of JSON Schemas, for servers that compile them to grammars or refuse them."""

import re
from typing import Any
from urllib.parse import unquote

from ferrule.contracts.events import Notice
from ferrule.contracts.messages import Json
from ferrule.contracts.tools import ToolSpec

_BLAME = r"schema for (?:function|tool) '([\w-]+)'|tools(?:\.|\[)(\d+)\W[\w.]*(?:schema|parameters)"
MAX_DEPTH = 40
MAX_NODES = 5_000

_DROPPED = frozenset(
    {"$defs", "definitions", "$schema", "$id", "$anchor", "$comment", "pattern", "format"}
    | {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
    | {"patternProperties", "propertyNames"}
)
_ONE_SCHEMA = frozenset(
    {"items", "additionalItems", "additionalProperties", "contains", "not", "if", "then", "else"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)
_SCHEMA_LISTS = frozenset({"anyOf", "oneOf", "allOf", "prefixItems", "items"})


class Unsendable(Exception):
    """The text completes "its schema …"."""


def cleaned(schema: Json) -> Json:
    return as_object(_Cleaner(schema).clean(schema, ("#",), 0))


def as_object(schema: Json) -> Json:
    """One plain object at the top, which is all that providers take there."""
    if "$ref" in schema or schema.keys() & {"allOf", "anyOf", "oneOf"}:
        schema = _flattened(schema, schema, 0)
    kind = schema.get("type", "object")
    if kind != "object" and not (isinstance(kind, list) and "object" in kind):
        raise Unsendable("does not describe an object")
    kept = {key: value for key, value in schema.items() if key not in ("not", "enum")}
    return kept | {"type": "object", "properties": _properties(schema)}


def _flattened(schema: Json, root: Json, depth: int) -> Json:
    if depth > 8:
        raise Unsendable("nests alternatives more than 8 deep at its top")

    def branches(*keys: str) -> list[Json]:
        found = [item for key in keys for item in _list(schema.get(key))]
        return [_flattened(item, root, depth + 1) for item in found if isinstance(item, dict)]

    flat = {k: v for k, v in schema.items() if k not in ("$ref", "allOf", "anyOf", "oneOf")}
    if "$ref" in schema:
        flat = _merged(flat, _flattened(_pointed(root, schema["$ref"]), root, depth + 1))
    for branch in branches("allOf"):
        flat = _merged(flat, branch)
    options = [item for item in branches("anyOf", "oneOf") if item.get("type") != "null"]
    return _merged(flat, _either(options)) if options else flat


def _either(options: list[Json]) -> Json:
    """An object that takes the properties of any option, and requires those that all require."""
    if all(option.get("type", "object") != "object" for option in options):
        raise Unsendable("does not describe an object")
    variants: dict[str, list[Any]] = {}
    for option in options:
        for name, member in _properties(option).items():
            if member not in variants.setdefault(name, []):
                variants[name].append(member)
    required = [_list(option.get("required")) for option in options]
    either: Json = {
        "properties": {
            name: members[0] if len(members) == 1 else {"anyOf": members}
            for name, members in variants.items()
        }
    }
    shared = [name for name in required[0] if all(name in names for names in required)]
    return either | {"required": shared} if shared else either


def _merged(first: Json, second: Json) -> Json:
    """A schema for values that fit both. Where they clash, the first one holds."""
    merged = first | {key: value for key, value in second.items() if key not in first}
    if "properties" in first and "properties" in second:
        properties = dict(_properties(first))
        for name, member in _properties(second).items():
            own = properties.get(name)
            both = isinstance(own, dict) and isinstance(member, dict)
            properties[name] = _merged(properties[name], member) if both else member
        merged["properties"] = properties
    if "required" in merged:
        names = _list(first.get("required")) + _list(second.get("required"))
        merged["required"] = list(dict.fromkeys(map(str, names)))
    return merged


class _Cleaner:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes = 0

    def clean(self, schema: Any, inside: tuple[Any, ...], depth: int) -> Json:
        """`inside` holds the references that are being expanded, to cut recursion."""
        self._nodes += 1
        if depth > MAX_DEPTH or self._nodes > MAX_NODES:
            raise Unsendable(f"passes the limit of {MAX_DEPTH} levels or {MAX_NODES:,} parts")
        if not isinstance(schema, dict):
            return {}
        result: Json = {}
        for key, value in schema.items():
            if _kept(key, value):
                result["anyOf" if key == "oneOf" else key] = self._member(key, value, inside, depth)
        if "$ref" in schema:
            reference = schema["$ref"]
            target = _pointed(self._root, reference)
            if reference in inside:
                result = _merged(result, {"type": target.get("type", "object")})
            else:
                result = _merged(result, self.clean(target, (*inside, reference), depth + 1))
        for part in result.pop("allOf", ()):
            result = _merged(result, part)
        return {key: value for key, value in result.items() if value != [] or key == "default"}

    def _member(self, key: str, value: Any, inside: tuple[Any, ...], depth: int) -> Any:
        if key == "properties":
            members = value.items() if isinstance(value, dict) else ()
            return {
                name: self.clean(member, inside, depth + 1)
                for name, member in members
                if member is not False
            }
        if key in _SCHEMA_LISTS and isinstance(value, list):
            return [self.clean(item, inside, depth + 1) for item in value if item is not False]
        return self.clean(value, inside, depth + 1) if key in _ONE_SCHEMA else value


def _kept(key: str, value: Any) -> bool:
    if key in _ONE_SCHEMA:
        return isinstance(value, dict | list)
    if key in _SCHEMA_LISTS or key in ("enum", "required"):
        return isinstance(value, list)
    if key in ("exclusiveMinimum", "exclusiveMaximum"):
        return not isinstance(value, bool)  # Draft 4 had switches where numbers now stand.
    return key not in _DROPPED and key != "$ref"


def _pointed(root: Json, reference: Any) -> Json:
    target: Any = root
    try:
        document, *steps = unquote(str(reference)).split("/")
        if document != "#":
            raise KeyError(document)
        for step in steps:
            step = step.replace("~1", "/").replace("~0", "~")
            target = target[int(step) if isinstance(target, list) else step]
    except (LookupError, TypeError, ValueError):
        raise Unsendable(f"refers to {reference!r}, which it does not hold") from None
    return target if isinstance(target, dict) else {}


def _properties(schema: Json) -> Json:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


class WireSchemas:
    """Converts each schema once, and remembers those that cannot be sent."""

    def __init__(self, *, clean: bool) -> None:
        self._clean = clean
        self._known: dict[str, tuple[Json, Json | None]] = {}
        """By tool: its own schema, and the copy to send if there is one."""
        self._notices: list[Notice] = []

    def sendable(self, tools: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
        return tuple(
            ToolSpec(tool.name, tool.description, schema)
            for tool in tools
            if (schema := self._copy(tool))
        )

    def _copy(self, tool: ToolSpec) -> Json | None:
        known = self._known.get(tool.name)
        if known and (known[0] is tool.schema or known[0] == tool.schema):
            return known[1]
        self._known[tool.name] = (tool.schema, tool.schema)
        if self._clean or not _plain_object(tool.schema):
            try:
                copy = cleaned(tool.schema) if self._clean else as_object(tool.schema)
                self._known[tool.name] = (tool.schema, copy)
            except Unsendable as error:
                self._withhold(tool.name, f"its schema {error}.")
        return self._known[tool.name][1]

    def withhold_blamed(self, sent: list[str], error: str) -> bool:
        """Whether a server's error names the schema of one tool, which is then left out."""
        blame = re.search(_BLAME, error)
        if not blame:
            return False
        offered = [name for name, (_, copy) in self._known.items() if copy]
        by_place = dict(enumerate(sent)).get(int(blame[2] or -1))
        for name in offered:
            if name in (blame[1], by_place):
                hint = "" if self._clean else " FERRULE_SCHEMA_CLEAN=1 sends a simpler schema."
                self._withhold(name, error + hint)
                return True
        return False

    def _withhold(self, name: str, reason: str) -> None:
        self._known[name] = (self._known[name][0], None)
        self._notices.append(Notice(f"{name} is not offered to the model: {reason}", "warning"))

    def take_notices(self) -> list[Notice]:
        notices, self._notices = self._notices, []
        return notices


def _plain_object(schema: Json) -> bool:
    awkward = schema.keys() & {"oneOf", "anyOf", "allOf", "$ref", "not", "enum"}
    return schema.get("type") == "object" and "properties" in schema and not awkward
