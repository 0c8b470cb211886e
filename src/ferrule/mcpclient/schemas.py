"""Walks a tool's JSON Schema, and removes what providers and validators would refuse."""

from collections.abc import Iterator
from copy import deepcopy

from ferrule.contracts.messages import Json

_ONE = (
    *("items", "additionalItems", "additionalProperties", "contains", "propertyNames", "not"),
    *("if", "then", "else", "unevaluatedItems", "unevaluatedProperties", "contentSchema"),
)
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_MAY_BE_NULL = ("default", "const")
_KINDS: dict[str, type] = {
    **dict.fromkeys(_MAPS, dict),
    **dict.fromkeys((*_LISTS, "required", "enum"), list),
    **dict.fromkeys(("description", "title"), str),
}

Place = tuple[str, ...] | None
"""The names that lead to a schema through `properties` alone, or None for any other way."""


def subschemas(schema: object, place: Place = ()) -> Iterator[tuple[Place, Json]]:
    """The schema and each one within it. Examples and defaults are data, and are left alone."""
    if not isinstance(schema, dict):
        return
    yield place, schema
    for key, value in schema.items():
        if key in _MAPS and isinstance(value, dict):
            for name, inner in value.items():
                is_plain = key == "properties" and place is not None
                yield from subschemas(inner, (*(place or ()), name) if is_plain else None)
        elif key in _ONE or key in _LISTS:
            for inner in value if isinstance(value, list) else [value]:
                yield from subschemas(inner, None)


def cleaned(schema: Json) -> Json:
    """Without keywords that are null or of the wrong type, as Go and PHP write empty ones."""
    if not any(_faults(it) or _untyped(it) for _, it in subschemas(schema)):
        return schema
    schema = deepcopy(schema)
    for _, inner in subschemas(schema):
        for key in _faults(inner):
            if key == "properties":
                inner[key] = {}
            else:
                del inner[key]
        for name in _untyped(inner):
            inner["properties"][name] = {}
    return {"type": "object", **schema}


def _faults(schema: Json) -> list[str]:
    return [
        key
        for key, value in schema.items()
        if (value is None and key not in _MAY_BE_NULL)
        or not isinstance(value, _KINDS.get(key, object))
    ]


def _untyped(schema: Json) -> list[str]:
    """The properties whose value is no schema."""
    properties = schema.get("properties")
    pairs = properties.items() if isinstance(properties, dict) else ()
    return [name for name, it in pairs if not isinstance(it, dict | bool)]
