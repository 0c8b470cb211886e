"""Reading a model's tool call generously, without ever guessing at what it would do."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from ferrule.contracts.messages import Json
from ferrule.contracts.text import encodable

_ARGUMENT_SYNONYMS = {
    "path": ("file", "filepath", "filename", "directory", "dir", "folder"),
    "content": ("contents", "text", "data", "filetext"),
    "command": ("cmd",),
    "old_string": ("old", "oldstr", "oldtext"),
    "new_string": ("new", "newstr", "newtext"),
    "query": ("q", "search"),
    "id": ("name", "skill", "skillid"),
}
_OPEN = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if")
_MAX_DEPTH = 32
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def _fold(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def closest_tool_name(name: str, synonyms: Mapping[str, Iterable[str]]) -> str | None:
    """The one tool that a near miss can mean: another case, prefix, synonym or a slip of a key."""
    bare = re.sub(r"^(functions?|tools?|default_api)[.:/]|<\|.*|\(.*", "", name.strip())
    wanted = _fold(bare)
    if not wanted:
        return None
    folded = {real: _fold(real) for real in synonyms}
    for meant in (
        lambda real: folded[real] == wanted,
        lambda real: wanted in map(_fold, synonyms[real]),
        lambda real: "__" in real and wanted in map(_fold, real.split("__", 2)[2:]),
        lambda real: folded[real] == f"mcp{wanted}",
        lambda real: len(wanted) > 6 and _one_slip_apart(wanted, folded[real]),
    ):
        if matches := [real for real in folded if meant(real)]:  # type: ignore[no-untyped-call]
            return matches[0] if len(matches) == 1 else None
    return None


def _one_slip_apart(one: str, other: str) -> bool:
    """One letter more or less, or two swapped. A changed letter or digit may be another tool."""
    short, long = sorted((one, other), key=len)
    at = next((i for i, letter in enumerate(short) if letter != long[i]), len(short))
    if len(long) == len(short) + 1:
        return long[at].isalpha() and long[at + 1 :] == short[at:]
    pair = short[at : at + 2]
    return pair.isalpha() and long == short[:at] + pair[::-1] + short[at + 2 :]


def parse_arguments(text: str, *, mend: bool = True) -> Json | None:
    """The argument object, or None. Text that was cut off is never completed."""
    if not text.strip():
        return {}
    value = _strict(text)
    if mend and isinstance(value, str):
        text, value = value, _strict(value)
    if mend and value is None:
        value = _repaired(text)
    return value if isinstance(value, dict) else None


def _strict(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _repaired(text: str) -> Any:
    text = text.strip().removeprefix("```json").strip("`").strip()
    if not (text.startswith("{") and text.endswith("}")):
        return None
    try:
        # Raw line breaks in strings are the commonest fault, and need no guessing.
        value = json.loads(text, strict=False)
    except RecursionError:
        return None
    except ValueError:
        unquoted = re.sub(r"""(?s)"(\\.|[^"\\])*+"|'(\\.|[^'\\])*+'""", "", text)
        if '"' in unquoted or "'" in unquoted or unquoted.count("{") > unquoted.count("}"):
            return None
        import json_repair

        try:
            value = json_repair.loads(text) or None
        except (ValueError, RecursionError):
            return None
    return _strict(encodable(json.dumps(value, ensure_ascii=False)))


def coerce(value: Any, schema: Any, depth: int = 0) -> Any:
    """Gives a value the type and the key names that its schema asks for, where that is lossless."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return value
    options = _non_null_options(schema)
    if len(options) == 1 and value is not None:
        return coerce(value, options[0], depth + 1)
    kinds = [it for it in _listed(schema, "type") or [schema.get("type")] if isinstance(it, str)]
    if kinds and not any(_is(value, kind) for kind in kinds):
        value = next((v for kind in kinds if _is(v := _as(value, kind), kind)), value)
    if isinstance(value, dict) and isinstance(schema.get("properties"), dict):
        return _coerce_object(value, schema, depth)
    if isinstance(value, list):
        return [coerce(item, schema.get("items"), depth + 1) for item in value]
    if isinstance(value, str) and value not in (choices := _listed(schema, "enum")):
        same = [o for o in choices if isinstance(o, str) and _fold(o) == _fold(value) != ""]
        return same[0] if len(same) == 1 else value
    return value


def _listed(schema: Json, keyword: str) -> list[Any]:
    """Other people write these schemas, and not all of them are valid."""
    value = schema.get(keyword)
    return list(value) if isinstance(value, list | tuple) else []


def _is(value: Any, kind: str) -> bool:
    return type(value) in _TYPES.get(kind, ())


def _as(value: Any, kind: str) -> Any:
    if value is None:
        return None
    if kind == "string":
        if isinstance(value, list) and len(value) == 1:
            return value[0]
        return value if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        parsed = _strict(value.lower() if kind == "boolean" else value)
        value = parsed if isinstance(parsed, list) or kind != "array" else value
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    return [value] if kind == "array" and not isinstance(value, list) else value


def _coerce_object(value: Json, schema: Json, depth: int) -> Json:
    properties: Mapping[str, Any] = schema["properties"]
    if len(value) == 1:
        ((key, inner),) = value.items()
        wrapped = key in ("arguments", "parameters", "properties") and key not in properties
        value = inner if wrapped and isinstance(inner, dict) else value
    required = _listed(schema, "required")
    result: Json = {}
    for key, item in value.items():
        missing = properties.keys() - value.keys() - result.keys()
        name = key if key in properties else _meant_key(key, missing)
        own = properties.get(name)
        unset = item is None and name not in required and "null" not in str(own)
        if not unset or own is None:
            result[name] = coerce(item, own, depth + 1)
    # Small models copy the schema's own "type" key into their arguments.
    stray = depth == 0 and properties and "type" not in properties and _is_closed(schema)
    if stray and result.get("type") in (*_TYPES, "function"):
        del result["type"]
    return result


def with_defaults(value: Any, schema: Any, depth: int = 0) -> Any:
    """Fills in each required key that is missing, if its schema has a default."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return value
    if isinstance(value, list):
        return [with_defaults(item, schema.get("items"), depth + 1) for item in value]
    if not isinstance(value, dict) or not isinstance(properties := schema.get("properties"), dict):
        return value
    filled = {key: with_defaults(it, properties.get(key), depth + 1) for key, it in value.items()}
    for key, own in properties.items():
        if key in _listed(schema, "required") and isinstance(own, dict) and "default" in own:
            filled.setdefault(key, own["default"])
    return filled


def unknown_keys(value: Any, schema: Any, depth: int = 0) -> Iterator[str]:
    """The keys, at any depth, that a schema neither lists nor leaves room for."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return
    options = _non_null_options(schema)
    if len(options) == 1 and "properties" not in schema:
        yield from unknown_keys(value, options[0], depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from unknown_keys(item, schema.get("items"), depth + 1)
    elif isinstance(value, dict) and isinstance(properties := schema.get("properties"), dict):
        # An inner object that lists no properties is how many servers describe a free map.
        closed = _is_closed(schema) and (properties or depth == 0)
        for key, item in value.items():
            if key in properties:
                inner = unknown_keys(item, properties[key], depth + 1)
                yield from (f"{key}.{name}" for name in inner)
            elif closed and key not in _listed(schema, "required"):
                yield key


def _non_null_options(schema: Json) -> list[Json]:
    options = _listed(schema, "anyOf") or _listed(schema, "oneOf")
    return [it for it in options if isinstance(it, dict) and it.get("type") != "null"]


def _is_closed(schema: Json) -> bool:
    """Nothing in it speaks of keys beyond its own properties."""
    return all(schema.get(keyword, False) is False for keyword in _OPEN)


def _meant_key(key: str, missing: Iterable[str]) -> str:
    wanted = _fold(key)
    meant = [
        name
        for name in missing
        if wanted and wanted in (_fold(name), *_ARGUMENT_SYNONYMS.get(name, ()))
    ]
    return meant[0] if len(meant) == 1 else key
