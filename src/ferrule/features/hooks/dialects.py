"""Translates the events and answers of a hook that was imported from another agent."""

import json
import re

from ferrule.contracts.messages import Json
from ferrule.features.hooks.shapes import edits_of
from ferrule.skillfile.hook import Hook

_ANSWERS = {
    "cursor": {
        "permission": "decision",
        "agent_?message|user_?message": "reason",
        "followup_message": "context",
        "updated_input": "updatedInput",
    },
    "gemini": {"tool_input": "updatedInput"},
}


def their_message(hook: Hook, message: Json) -> Json:
    agent, _, event = hook.dialect.partition(":")
    message = message | {"hook_event_name": event}
    if agent == "codex":
        return message
    if agent == "gemini":
        result = {"llmContent": message["payload"], "returnDisplay": message["payload"]}
        more = {"tool_response": result} if "tool_response" in message else {}
        answer = {"prompt_response": message["payload"]} if hook.event == "Stop" else {}
        return message | more | answer
    arguments = message["tool_input"]
    message |= {key: arguments[key] for key in ("command", "file_path") if key in arguments}
    if event == "afterFileEdit":
        written = [{"old_string": "", "new_string": arguments.get("content", "")}]
        message["edits"] = edits_of(arguments) or written
    message |= {"conversation_id": message["session_id"], "workspace_roots": [message["cwd"]]}
    if "MCP" in event:
        return message | {
            "tool_name": message["tool"].rpartition(":")[2],
            "tool_input": json.dumps(arguments),
        }
    more = {"output": message["payload"]} if "tool_response" in message else {}
    return message | more | {"status": "completed"}


def our_answer(hook: Hook, stdout: str) -> str:
    for theirs, ours in _ANSWERS.get(hook.dialect.partition(":")[0], {}).items():
        stdout = re.sub(rf'(?i)"({theirs})"(?=\s*:)', f'"{ours}"', stdout)
    return stdout
