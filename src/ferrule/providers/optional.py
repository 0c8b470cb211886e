"""The fields of a request that it can do without."""

import re
from collections.abc import Sequence
from typing import Any

from ferrule.contracts.messages import Json

_PATHS = (
    *("messages.reasoning_content", "messages.reasoning_details", "messages.reasoning"),
    *("messages.tool_calls.extra_content", "input.phase", "input.namespace", "tools.strict"),
    *("cache_control", "system.cache_control", "messages.content.cache_control"),
    *("reasoning.summary", "thinking.display", "output_config", "chat_template_kwargs"),
    *("stream_options", "return_progress", "include", "store", "prompt_cache_key"),
    *("parallel_tool_calls", "tool_choice", "temperature", "top_p"),
    *("top_k", "min_p", "presence_penalty"),
    *("max_output_tokens", "max_completion_tokens"),
)


def without(body: Json, paths: frozenset[str]) -> Json:
    for path in paths:
        body = _without(body, path.split("."))
    return body


def blamed(body: Json, error: str) -> list[str]:
    """The paths of the first optional field that was sent, and that a server's error names."""
    sent = [path for path in _PATHS if _is_named(path, error) and without(body, _one(path)) != body]
    return [path for path in sent if _field(path) == _field(sent[0])]


def _one(path: str) -> frozenset[str]:
    return frozenset([path])


def _field(path: str) -> str:
    return path.rpartition(".")[2]


def _is_named(path: str, error: str) -> bool:
    name = _field(path)
    if path == "messages.reasoning" and "message" not in error:
        return False
    if path == "output_config" and re.search(r"\b(low|medium|high|xhigh|max)\b", error):
        return False  # Only its level is refused.
    if "_" in name or name == "temperature":
        return re.search(rf"\b{name}\b", error) is not None
    # The others are everyday words too.
    return re.search(rf"""['"`.]{name}\b|\b{name}['"`:\[]|: {name}$""", error) is not None


def _without(value: Any, path: Sequence[str]) -> Any:
    """Copies what it changes, since the parts of a body are used again."""
    if isinstance(value, list):
        return [_without(item, path) for item in value]
    if not isinstance(value, dict) or path[0] not in value:
        return value
    if len(path) == 1:
        return {key: item for key, item in value.items() if key != path[0]}
    return value | {path[0]: _without(value[path[0]], path[1:])}
