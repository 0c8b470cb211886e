"""What a hook is told."""

import json

from msgspec import Struct

from ferrule.config.places import Places
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.tools import Call, Output, Tool
from ferrule.journal.file import NAME
from ferrule.policy.claude_names import claude_arguments, claude_name

_PAYLOAD_NAMES = {
    "UserPromptSubmit": "prompt",
    "Notification": "message",
    "PermissionDenied": "reason",
    "PostToolUseFailure": "error",
    "PreCompact": "custom_instructions",
    "Stop": "last_assistant_message",
    "SubagentStop": "last_assistant_message",
}


class Happening(Struct, frozen=True):
    event: str
    payload: str | None = ""
    """None stands for the call's arguments."""
    call: Call | None = None
    tool: Tool | None = None
    """The tool that it is about, where there is no call."""
    output: Output | None = None
    subject: str = ""
    """What a matcher is tried on, where that is no tool."""
    fields: Json = {}
    """More that Claude Code's form is told."""


def our_message(what: Happening, session: SessionContext) -> Json:
    tool = what.call.tool if what.call else what.tool
    arguments = what.call.arguments if what.call else {}
    is_call = what.payload is None
    return {
        "event": what.event,
        "tool": (tool.label or tool.name) if tool else "",
        "payload": json.dumps(arguments, ensure_ascii=False) if is_call else what.payload,
        "tool_input": arguments,
        "session_id": session.id,
        "cwd": str(session.workspace),
    }


def claude_message(what: Happening, session: SessionContext, places: Places) -> Json:
    """Ours, with the same facts under the names that scripts for Claude Code look for."""
    spec, tool = session.spec, what.call.tool if what.call else what.tool
    mode = "bypassPermissions" if spec.perms == "yolo" else "default"
    message: Json = our_message(what, session) | {
        "hook_event_name": what.event,
        "transcript_path": str(session.folder / NAME),
        "permission_mode": "plan" if spec.read_only else mode,
        "tool_name": claude_name(tool) if tool else "",
    }
    if name := _PAYLOAD_NAMES.get(what.event):
        message[name] = what.payload
    if call := what.call:
        message["tool_input"] = claude_arguments(call.tool.name, call.arguments, places.resolve)
        message["tool_use_id"] = call.id
        if what.output and not what.output.is_error:
            message["tool_response"] = _response(call, message["tool_input"], what.output.text)
    return message | what.fields


def _response(call: Call, arguments: Json, text: str) -> object:
    if call.tool.name == "run_shell":
        return {"stdout": text, "stderr": "", "interrupted": False, "isImage": False}
    if call.label.startswith("mcp:"):
        return [{"type": "text", "text": text}]
    path = {"filePath": arguments["file_path"]} if "file_path" in arguments else {}
    return {**path, "success": True, "content": text}
