"""Schemas that hold each keyword which has broken a server."""

from ferrule.contracts.tools import ToolSpec, parameters

_NODE = parameters(
    "name", name="string", children={"type": "array", "items": {"$ref": "#/$defs/n"}}
)

SCHEMAS = {
    "limits": parameters(
        "pattern",
        pattern={"type": "string", "maxLength": 50_000, "minLength": 1, "pattern": r"\d+"},
        format={"type": "string", "format": "uri", "default": {"pattern": 1}},
        tags={"type": "array", "items": True, "maxItems": 9_999},
    ),
    "recursive": parameters(tree={"$ref": "#/$defs/n"}, me={"$ref": "#"}) | {"$defs": {"n": _NODE}},
    "top_choice": {
        "oneOf": [
            parameters("kind", "a", kind={"const": "a"}, a="string"),
            {"$ref": "#/definitions/b"},
        ],
        "definitions": {"b": parameters("kind", "b", kind={"const": "b"}, b="integer")},
    },
    "mixed": parameters(
        both={
            "allOf": [
                parameters("x", x="string"),
                parameters("y", y={"type": "number", "exclusiveMinimum": True}),
            ]
        },
        either={"oneOf": [{"type": "string"}, {"type": ["integer", "null"]}]},
        none={"type": "string", "enum": [], "required": True},
    )
    | {"additionalProperties": False},
    "booleans": {"type": "object", "properties": {"anything": True, "nothing": False}},
    "empty": {},
}
TOOLS = tuple(ToolSpec(name, "A tool.", schema) for name, schema in SCHEMAS.items())
