"""From what the model wrote to a `Call` with a real tool and valid arguments."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from ferrule.contracts.errors import ToolError
from ferrule.contracts.messages import Json, ToolCall
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Call, Tool
from ferrule.core.repair import closest_tool_name, coerce, parse_arguments

if TYPE_CHECKING:
    from ferrule.core.session import Session


class Malformed(ToolError):
    """Not a call at all: an unknown tool, or arguments that are no JSON object."""


def resolve_tool(session: "Session", name: str) -> Tool | None:
    tools = session.tools
    if (tool := tools.find(name)) or not session.settings.aids:
        return tool
    return tools.find(closest_tool_name(name, tools.permitted()) or "")


def read_call(session: "Session", written: ToolCall) -> Call:
    aids = session.settings.aids
    tool = resolve_tool(session, written.name)
    if tool is None:
        if aids and (meant := _named_choice(session, written)):
            return meant
        raise Malformed(_unknown_tool(session, written.name))
    arguments = parse_arguments(written.arguments, mend=aids)
    if arguments is None:
        raise Malformed(
            f"The arguments of {tool.name} must be one whole JSON object, but were: "
            f"{one_line(written.arguments, 200)}\nCall it again. {_expected(tool)}"
        )
    return Call(written.id, tool, coerce(arguments, tool.schema) if aids else arguments)


def validate(call: Call) -> None:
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


def _named_choice(session: "Session", written: ToolCall) -> Call | None:
    """Small models call a skill's id as if it were a tool."""
    loader = session.tools.permitted().get("load_skill")
    if loader and any(c.name == written.name and not c.listed for c in session.commands()):
        arguments: Json = {"id": written.name}
        return Call(written.id, loader, arguments)
    return None


def _unknown_tool(session: "Session", name: str) -> str:
    import difflib

    offered = ", ".join(session.tools.offered()[:20])
    if not name:
        return f"That call names no tool. Call it again with one of: {offered}."
    close = difflib.get_close_matches(name[:100], session.tools.permitted(), n=3)
    hint = f"Did you mean {' or '.join(close)}? " if close else ""
    return f"There is no tool named {one_line(name, 80)!r}. {hint}The tools are: {offered}."
