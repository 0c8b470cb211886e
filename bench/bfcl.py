"""A model's accuracy on Berkeley Function Calling Leaderboard cases, with and without the aids.

    python bench/bfcl.py FOLDER [--cases 60] [--model embedded] [--base-url URL]

FOLDER holds cases.jsonl.gz. Each case is generated once, with the aids off, and that one reply is
scored as it came, after salvage, and after salvage and mending. A case is right if the reply's
first call names the expected function and every argument has an accepted value of the right type.
"""

import argparse
import asyncio
import gzip
import json
import re
import sys
import time
from contextlib import aclosing
from pathlib import Path

from ferrule.app import Project
from ferrule.config import load_config
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Notice, Replied, TextDelta
from ferrule.contracts.messages import Message, Text
from ferrule.contracts.models import Request
from ferrule.contracts.tools import ToolSpec
from ferrule.core.repair import closest_tool_name, coerce, parse_arguments
from ferrule.providers import open_provider
from ferrule.providers.text_calls.extract import extract

SYSTEM = "You are an assistant. Use the tools to do what the user asks."
TYPES = {"dict": "object", "float": "number", "tuple": "array"}
COLUMNS = ("as it came", "salvage", "salvage and mending")


def json_schema(node):
    """The leaderboard's schemas use Python's names for types."""
    schema = dict(node)
    if (kind := schema.pop("type", "any")) != "any":
        schema = {"type": TYPES.get(kind, kind), **schema}
    if "items" in schema:
        schema["items"] = json_schema(schema["items"])
    if "properties" in schema:
        schema["properties"] = {k: json_schema(v) for k, v in schema["properties"].items()}
    return schema


def wire_name(name):
    return name.replace(".", "_")


def equal(value, accepted):
    """As the leaderboard compares: strings loosely, and an integer may stand for a float."""
    if isinstance(accepted, dict):
        return isinstance(value, dict) and fits(value, accepted)
    if isinstance(accepted, list):
        same_length = isinstance(value, list) and len(value) == len(accepted)
        return same_length and all(map(equal, value, accepted))
    if isinstance(accepted, str):
        return isinstance(value, str) and loose(value) == loose(accepted)
    kinds = (int, float) if type(accepted) is float else (type(accepted),)
    return type(value) in kinds and value == accepted


def loose(text):
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')


def fits(arguments, accepted):
    return arguments.keys() <= accepted.keys() and all(
        any(equal(arguments[key], value) for value in values) if key in arguments else "" in values
        for key, values in accepted.items()
    )


def is_right(calls, tools, truth, *, mend):
    if not calls:
        return False
    name, arguments = calls[0].name, parse_arguments(calls[0].arguments, mend=mend)
    if mend and name not in tools:
        name = closest_tool_name(name, dict.fromkeys(tools, ()))
    [(expected, accepted)] = truth.items()
    if name != wire_name(expected) or arguments is None:
        return False
    return fits(coerce(arguments, tools[name].schema) if mend else arguments, accepted)


async def score(provider, case):
    tools = {
        (name := wire_name(f["name"])): ToolSpec(
            name, f["description"], json_schema(f["parameters"])
        )
        for f in case["function"]
    }
    question = Message("user", "user", (Text(case["question"][0][-1]["content"]),))
    request = Request(SYSTEM, (question,), tuple(tools.values()), max_tokens=256)
    text = ""
    async for event in provider.stream(request):
        if isinstance(event, TextDelta):
            text += event.text
        elif isinstance(event, Notice):
            print(event.text, file=sys.stderr)
        elif isinstance(event, Replied):
            reply = event
    if reply.stop == "length":
        return (False, False, False), text
    calls, [truth] = reply.message.calls, case["ground_truth"]
    exact = calls or extract(text, tools.get, cut=False)[1]
    near = (
        calls
        or extract(
            text,
            lambda name: tools.get(closest_tool_name(name, dict.fromkeys(tools, ()))),
            cut=False,
        )[1]
    )
    return (
        is_right(calls, tools, truth, mend=False),
        is_right(exact, tools, truth, mend=False),
        is_right(near, tools, truth, mend=True),
    ), text or str(calls)


async def main(args):
    with gzip.open(args.folder / "cases.jsonl.gz", "rt") as file:
        cases = [json.loads(line) for line in file]
    count = min(args.cases, len(cases))
    cases = [cases[index * len(cases) // count] for index in range(count)]
    config = load_config(flags={"model": args.model, "base_url": args.base_url, "aids": False})
    started, rows = time.monotonic(), []
    async with aclosing(Project(config, print)) as project:
        provider = await open_provider(config, lambda: project.spawner, project.trust, print)
        async with aclosing(provider):
            for case in cases:
                row, text = await score(provider, case)
                rows.append(row)
                marks = "".join("+" if right else "-" for right in row)
                print(marks, case["id"], "" if all(row) else repr(text), file=sys.stderr)
    print(f"{provider.info.name}, {count} evenly spaced cases, {time.monotonic() - started:.0f} s")
    for column, marks in zip(COLUMNS, zip(*rows, strict=True), strict=True):
        print(f"{column:20} {sum(marks):3}/{count}  {sum(marks) / count:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--model", default="embedded")
    parser.add_argument("--base-url")
    try:
        asyncio.run(main(parser.parse_args()))
    except FerruleError as error:
        sys.exit(str(error))
