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
    *("<tool_call:", "<tool_calls:", "<function_call>", "<function_calls>", "<functionname="),
    *("<invokename=", "<｜DSML｜", "<｜tool", "<|tool_call", "<|tools_prefix|>", "<|open|>tools"),
    *("<|START_ACTION|>", "<|action_start|>", "<|python_start|>", "<|function_call|>", "<ctrl3>"),
    *("<minimax:tool_call>", "<seed:tool_call>", "<ifm|tool_call", "<atem:"),
    *("<longcat_tool_call>", "<zyphra_tool_call>", "<dots_function_call>", "<start_function_call>"),
    *(
        "<|plamo:begin_tool",
        "<|message_sep|>",
        "<|content_invoke",
        "<|message_model|><|content_inv",
    ),
)
"""As they are without white space."""
_KEYS = ("name", "tool", "function", 'type":"function', "arguments", "parameters", 'id":"call')
_STARTS = (*TAGS, *(f'{bracket}{{"{key}' for bracket in ("", "[") for key in _KEYS))
_MINIMAX = "]<]minimax[>["
_LOOK_AHEAD = 200
_MARKS = re.compile(r"(?m)[<\[\]{]|`+|^>|functools(?=\[\s*\{)")


def next_opening(text: str, start: int, resolve: Resolve) -> tuple[int, bool] | None:
    """The first place where a call may begin, and whether more text could still rule that out."""
    for match in _MARKS.finditer(text, start):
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
    if head.startswith(("]", "f")):
        return head.startswith((_MINIMAX, "functools[")) or (
            None if _MINIMAX.startswith(head) else False
        )
    if head.startswith(">"):
        call = re.match(r">>>([\w.-]*)(\n\{|\n?\Z)|>>?\Z", head)
        return False if not call else resolve(call[1]) is not None if "{" in call[0] else None
    if call := re.match(r"\[([\w.-]*)(\(|\Z)", head):
        return resolve(call[1]) is not None if call[2] else None
    squeezed = "".join(head.split()).replace("'", '"')
    if named := re.match(r'\[?\{"name":"([^"]*)("?)', squeezed):
        return resolve(named[1]) is not None if named[2] else None
    if squeezed.startswith(_STARTS):
        return None if '{"name":"'.startswith(squeezed.lstrip("[")) else True
    return None if any(start.startswith(squeezed) for start in _STARTS) else False
