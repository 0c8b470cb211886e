"""From what the model wrote to a `Call` with a real tool and valid arguments."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import Extension, Tools
from ferrule.contracts.messages import ToolCall
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Call, Tool
from ferrule.core.repair import (
    closest_tool_name,
    coerce,
    parse_arguments,
    unknown_keys,
    with_defaults,
)


class Malformed(ToolError):
    """Not a call at all: an unknown tool, or arguments that are no JSON object."""


class CallReader(msgspec.Struct, frozen=True):
    tools: Tools
    extensions: Sequence[Extension]
    aids: bool
    """Whether near misses are mended."""

    def resolve(self, name: str) -> Tool | None:
        if (tool := self.tools.find(name)) or not self.aids:
            return tool
        synonyms = {it.name: it.synonyms for it in self.tools.permitted().values()}
        return self.tools.find(closest_tool_name(name, synonyms) or "")

    def read(self, written: ToolCall) -> Call:
        tool = self.resolve(written.name)
        if tool is None:
            for extension in self.extensions if self.aids else ():
                if meant := extension.on_unknown_tool(written.name):
                    return Call(written.id, *meant)
            raise Malformed(_unknown_tool(self.tools, written.name))
        arguments = parse_arguments(written.arguments, mend=self.aids)
        if arguments is None:
            raise Malformed(
                f"The arguments of {tool.name} must be one whole JSON object, but were: "
                f"{one_line(written.arguments, 200)}\nCall it again. {_expected(tool)}"
            )
        arguments = coerce(arguments, tool.schema) if self.aids else arguments
        return Call(written.id, tool, with_defaults(arguments, tool.schema))


def check_arguments(call: Call) -> list[str]:
    """Gives the arguments that will be ignored. Only a tool that changes nothing may have any."""
    _validate(call)
    tool = call.tool
    unknown = [one_line(key, 60) for key in unknown_keys(call.arguments, tool.schema)][:10]
    if unknown and (tool.gate or tool.changes_things):
        raise ToolError(
            f"Not run: {tool.name} has no argument {', '.join(unknown)}, and ignoring that could "
            f"do something that you did not mean. {_expected(tool)}"
        )
    return unknown


def _validate(call: Call) -> None:
    validator = _validator(msgspec.json.encode(call.tool.schema))
    if validator is None or validator.is_valid(call.arguments):
        return
    faults = [
        "".join(f"{step}: " for step in error.instance_path) + one_line(error.message, 200)
        for error in validator.iter_errors(call.arguments)
    ]
    raise ToolError(
        f"Bad arguments for {call.tool.name}: {'; '.join(faults[:5])}. {_expected(call.tool)}"
    )


@lru_cache(maxsize=256)
def _validator(schema: bytes) -> Any:
    """None for a schema that cannot be compiled. Its server then judges the arguments."""
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(
            msgspec.json.decode(schema), offline=True, validate_formats=False
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def _expected(tool: Tool) -> str:
    return f"Its schema: {one_line(msgspec.json.encode(tool.schema).decode(), 2_000)}"


def _unknown_tool(tools: Tools, name: str) -> str:
    import difflib

    offered = ", ".join(tools.offered()[:20])
    if not name:
        return f"That call names no tool. Call it again with one of: {offered}."
    close = difflib.get_close_matches(name[:100], tools.permitted(), n=3)
    hint = f"Did you mean {' or '.join(close)}? " if close else ""
    return f"There is no tool named {one_line(name, 80)!r}. {hint}The tools are: {offered}."
