"""Middleware that keeps what is good in a reply, where the SDK would refuse all of it."""

from collections.abc import Callable
from typing import Any

from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line

_MEMBERS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "tools/call": "content",
}


def keep_good_members(skipped: Callable[[str, str], None]) -> Any:
    """`skipped` gets the name of each entry that is left out, and the reason."""

    async def middleware(message: Any, call_next: Any) -> Json:
        result: Json = await call_next(message)
        key = _MEMBERS.get(message.method)
        if key is None or result.get("resultType", "complete") != "complete":
            return result
        members = result.get(key) or []
        if not isinstance(members, list):
            return result
        if key == "tools":
            members = list(map(_with_object_schema, members))

        def fault(some: list[Any]) -> str:
            return _fault(message.method, message.context.protocol_version, {**result, key: some})

        if not fault(members) or fault([]):
            return {**result, key: members}
        kept = []
        for member in members:
            about = member if isinstance(member, dict) else {}
            if not (reason := fault([member])):
                kept.append(member)
            elif key == "content":
                kind = one_line(str(about.get("type")), 40)
                kept.append({"type": "text", "text": f"[Unreadable {kind} content is left out.]"})
            else:
                skipped(str(about.get("name", "with no name")), reason)
        return {**result, key: kept}

    return middleware


def first_fault(error: ValidationError) -> str:
    first = error.errors(include_url=False, include_input=False)[0]
    return one_line(f"{'.'.join(map(str, first['loc'][-2:]))}: {first['msg']}", 160)


def _fault(method: str, revision: str, result: Json) -> str:
    try:
        validate_server_result(method, revision, result)
    except ValidationError as error:
        return first_fault(error)
    return ""


def _with_object_schema(tool: Any) -> Any:
    """Arguments are always an object, so servers leave that out, as with `oneOf` at the top."""
    if isinstance(tool, dict) and isinstance(schema := tool.get("inputSchema") or {}, dict):
        return {**tool, "inputSchema": {"type": "object", **schema}}
    return tool
