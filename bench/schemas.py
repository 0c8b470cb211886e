"""Cleans real tool schemas, and has llama.cpp compile each result to a grammar.

    python bench/schemas.py FOLDER

FOLDER holds catalog.jsonl.gz, with an `input_schema` on each line, as LiveMCPBench has.
"""

import gzip
import json
import sys
from pathlib import Path

import jsonschema_rs
import xllamacpp

from ferrule.providers.schemas import Unsendable, cleaned

AWKWARD = {"$ref", "$defs", "oneOf", "allOf", "pattern", "format", "minLength", "maxLength"}


def keywords(schema):
    if isinstance(schema, dict):
        yield from schema
        for member in (*schema.get("properties", {}).values(), *schema.get("anyOf", ())):
            yield from keywords(member)
        yield from keywords(schema.get("items"))
        yield from keywords(schema.get("additionalProperties"))


def fault(schema):
    try:
        copy = cleaned(schema)
        jsonschema_rs.meta.validate(copy)
        xllamacpp.json_schema_to_grammar(copy)
    except (Unsendable, ValueError, RuntimeError) as error:
        return str(error).splitlines()[0]
    if lost := schema.get("properties", {}).keys() - copy["properties"].keys():
        return f"lost {lost}"
    return f"kept {left}" if (left := AWKWARD & set(keywords(copy))) else None


def main(folder):
    with gzip.open(Path(folder) / "catalog.jsonl.gz", "rt") as file:
        schemas = {entry["id"]: entry["input_schema"] for entry in map(json.loads, file)}
    faults = {name: found for name, schema in schemas.items() if (found := fault(schema))}
    for name, found in faults.items():
        print(f"{name}: {found}")
    awkward = sum(bool(AWKWARD & set(keywords(schema))) for schema in schemas.values())
    print(f"{len(schemas) - len(faults)} of {len(schemas)} pass; {awkward} had an awkward keyword")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
