"""Reads what a hook printed. The strictest verdict holds, and an unclear one refuses."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.messages import Json
from ferrule.contracts.text import encodable, one_line
from ferrule.skillfile.hook import GUARD_EVENTS
from ferrule.system.processes.capture import shortened

MOST_REASON = 8_000

_MOST_FALSE_STARTS = 32
_VERDICT_KEYS = ("decision", "permissiondecision", "behavior")
_REASON_KEYS = ("reason", "permissiondecisionreason", "message", "stopreason")
_CONTEXT_KEYS = ("additionalcontext", "context")
_IDLE_KEYS = (
    *("initialusermessage", "sessiontitle", "watchpaths", "updatedpermissions"),
    "terminalsequence",
)
_PRINTS_CONTEXT = ("SessionStart", "UserPromptSubmit")
_NAMES_A_VERDICT = (
    r"""(?im)decision\\?["']\s{0,9}:|decision\W{1,9}(?:deny|block|ask)\b"""
    r"""|["'](?:rewrite|updatedInput)["']\s{0,9}:|^[ \t"]{0,9}(?:deny|block)[ \t\r"]{0,9}$"""
)


class HookOutcome(Struct, frozen=True):
    blocked: str = ""
    """The hook's reason for refusing."""
    broken: str = ""
    """What went wrong with the hook itself."""
    asks: str = ""
    """Why the user should decide."""
    allows: bool = False
    rewrite: Json | None = None
    halts: str = ""
    """Why the turn is to end."""
    context: str = ""
    """For the model."""
    message: str = ""
    """For the user."""
    result: str | None = None
    """What the model gets in place of a tool's result."""
    ignored: tuple[str, ...] = ()


def added_up(outcomes: Sequence[HookOutcome]) -> HookOutcome:
    """One answer for several runs of a hook, none of which refused."""
    texts: dict[str, Any] = {
        name: "\n".join(dict.fromkeys(filter(None, (getattr(it, name) for it in outcomes))))
        for name in ("broken", "asks", "context", "message")
    }
    return replace(outcomes[-1], allows=all(it.allows for it in outcomes), **texts)


class _Pairs(list[tuple[str, Any]]):
    """A JSON object with all of its keys, also those that repeat."""


def read_verdict(event: str, stdout: str, *, claude: bool = False) -> HookOutcome:
    printed = stdout.strip().removeprefix("\ufeff")
    is_text = event in _PRINTS_CONTEXT and not printed.startswith("{")
    if claude and is_text and not printed.endswith("}"):
        return HookOutcome(context=encodable(printed))
    objects, rest = _objects(stdout)
    fields = [field for found, _ in objects for field in _fields(found)]
    given = dict(fields)
    if claude and given.get("continue") is False:
        return HookOutcome(halts=_text(given.get("stopreason")) or "It gave no reason.")
    verdict = _verdict(event, stdout, objects, rest, fields)
    if event == "PermissionRequest" and "updatedinput" in given and not verdict.blocked:
        return HookOutcome(broken="only a PreToolUse hook can change a call, so you are asked")
    context = "\n".join(_text(value, 1 << 20) for key, value in fields if key in _CONTEXT_KEYS)
    is_answer = any(key in (*_VERDICT_KEYS, *_CONTEXT_KEYS, "continue") for key in given)
    result = given.get("updatedtooloutput", given.get("updatedmcptooloutput"))
    return replace(
        verdict,
        context=encodable(printed) if is_text and not is_answer else context,
        message=_text(given.get("systemmessage")),
        result=None if result is None else _result(result),
        ignored=tuple(key for key in _IDLE_KEYS if key in given),
    )


def _verdict(
    event: str,
    stdout: str,
    objects: list[tuple[_Pairs, str]],
    rest: str,
    fields: list[tuple[str, Any]],
) -> HookOutcome:
    said = [str(value).strip().lower() for key, value in fields if key in _VERDICT_KEYS]
    reason = next((str(value) for key, value in fields if key in _REASON_KEYS and value), "")
    reason = shortened(reason, MOST_REASON) or "It gave no reason."
    # After `continue: false`, refusing a stop would do the opposite of what was asked.
    halts = event != "Stop" and any(it == ("continue", False) for it in fields)
    if halts or "deny" in said or "block" in said:
        return HookOutcome(reason)
    if odd := [word for word in said if word not in ("allow", "approve", "ask")]:
        return _unclear(event, f"decision is {one_line(odd[0], 40)!r}, not allow, ask or deny")
    # At the other events, hooks such as formatters print all sorts of text.
    if event in GUARD_EVENTS and re.search(_NAMES_A_VERDICT, rest):
        return _unclear(event, f"{one_line(rest, 100)!r} is not valid JSON")
    # A log line may repeat what the model wrote, so only the last object can allow or rewrite,
    # and only if it starts a line.
    last, text = objects[-1] if objects else (_Pairs(), "{}")
    final = re.search(r"(?:\A|\n)[ \t\ufeff]*\Z", stdout[: stdout.rfind(text)][-200:]) is not None
    rewrite = _rewrite(json.loads(text)) if final and event == "PreToolUse" else None
    if rewrite is not None and not isinstance(rewrite, dict):
        return _unclear(event, "rewrite is not a JSON object")
    if not objects and stdout.lstrip().startswith("{") and event in (*GUARD_EVENTS, "Stop"):
        return HookOutcome(broken="what it printed is not valid JSON")
    if "ask" in said:
        return HookOutcome(asks=reason, rewrite=rewrite)
    allows = final and any(key in _VERDICT_KEYS for key, _ in _fields(last))
    return HookOutcome(allows=allows, rewrite=rewrite)


def _rewrite(answer: Json) -> object:
    inner = answer.get("hookSpecificOutput")
    theirs = inner.get("updatedInput") if isinstance(inner, dict) else None
    return answer.get("rewrite", answer.get("updatedInput", theirs))


def _text(value: object, limit: int = MOST_REASON) -> str:
    return encodable(shortened(value, limit)) if isinstance(value, str) else ""


def _result(value: object) -> str:
    """The text in a tool's result of any of Claude Code's shapes."""
    if isinstance(value, _Pairs):
        wanted = ("stdout", "stderr", "content", "text", "file", "result")
        value = [inner for key, inner in value if key in wanted]
    if isinstance(value, list):
        return "\n".join(filter(None, map(_result, value)))
    return encodable(str(value))


def _unclear(event: str, why: str) -> HookOutcome:
    text = f"its verdict is unclear: {why}"
    return HookOutcome(text + ".") if event in GUARD_EVENTS else HookOutcome(broken=text)


def _objects(stdout: str) -> tuple[list[tuple[_Pairs, str]], str]:
    """The JSON objects among log lines, each with its text, and all that is left."""
    decoder = json.JSONDecoder(object_pairs_hook=_Pairs)
    opening = re.compile(r'\{\s*["}]')
    objects, rest = [], []
    position = used = false_starts = 0
    while false_starts < _MOST_FALSE_STARTS and (start := opening.search(stdout, position)):
        try:
            value, position = decoder.raw_decode(stdout, start.start())
        except (ValueError, RecursionError):
            position, false_starts = start.start() + 1, false_starts + 1
        else:
            objects.append((value, stdout[start.start() : position]))
            rest.append(stdout[used : start.start()])
            used = position
    return objects, "\n".join([*rest, stdout[used:]])


def _fields(found: _Pairs) -> Iterator[tuple[str, Any]]:
    """With those of the objects that Claude Code's form nests a verdict in."""
    for written, value in found:
        key = written.strip().replace("_", "").lower()
        if isinstance(value, _Pairs) and key in ("hookspecificoutput", "decision"):
            yield from _fields(value)
        elif value not in (None, ""):
            yield key, value
