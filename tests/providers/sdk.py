"""Checks JSON against the types of the makers' SDKs."""

from functools import cache

import jsonschema_rs
from pydantic import TypeAdapter


@cache
def _validator(kind):
    """pydantic checks iterables lazily and lets unknown keys pass. A closed schema does neither."""
    schema = TypeAdapter(kind).json_schema()
    for definition in (schema, *schema.get("$defs", {}).values()):
        if "properties" in definition:
            definition["additionalProperties"] = definition.get("title") == "InputSchemaTyped"
    return jsonschema_rs.validator_for(schema, offline=True)


def conforms(value, kind):
    _validator(kind).validate(dict(value))
