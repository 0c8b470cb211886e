"""Finds where a call may begin, in text that may be incomplete."""

import re
from collections.abc import Callable

from ferrule.contracts.tools import ToolSpec

Resolve = Callable[[str], ToolSpec | None]

TAGS = (
    "<tool_call>",
    "<tool_calls>",
    "<function=",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|channel|>",
    "<|start|>",
)
_KEYS = ("name", "tool", "function", 'type":"function', "arguments", "parameters", 'id":"call')
_STARTS = (*TAGS, *(f'{bracket}{{"{key}' for bracket in ("", "[") for key in _KEYS))
_LOOK_AHEAD = 200


def next_opening(text: str, start: int, resolve: Resolve) -> tuple[int, bool] | None:
    """The first place where a call may begin, and whether more text could still rule that out."""
    if not any(text.find(mark, start) >= 0 for mark in "<[{`"):
        return None
    for match in re.compile(r"[<\[{]|`+").finditer(text, start):
        at = match.start()
        if match[0][0] != "`" and text[at - 1 : at] == "`" and text[max(at - 3, 0) : at] != "```":
            continue
        verdict = _opens(text[at : at + _LOOK_AHEAD], resolve)
        if verdict or (verdict is None and len(text) - at < _LOOK_AHEAD):
            return at, verdict is None
    return None


def _opens(head: str, resolve: Resolve) -> bool | None:
    """None if it is too early to tell."""
    if head in ("`", "``"):
        return None
    head = re.sub(r"\A```[\w-]*\s*", "", head)
    if call := re.match(r"\[([\w.-]*)(\(|\Z)", head):
        return resolve(call[1]) is not None if call[2] else None
    squeezed = "".join(head.split()).replace("'", '"')
    if named := re.match(r'\[?\{"name":"([^"]*)("?)', squeezed):
        return resolve(named[1]) is not None if named[2] else None
    if squeezed.startswith(_STARTS):
        return None if '{"name":"'.startswith(squeezed.lstrip("[")) else True
    return None if any(start.startswith(squeezed) for start in _STARTS) else False
