"""Reads one stretch of call markup. The forms here are Hermes, Qwen, Mistral, Llama and gpt-oss."""

import re
from collections.abc import Callable

from msgspec import Struct

from ferrule.contracts.messages import ToolCall
from ferrule.providers.text_calls.marked import in_channel, marked_calls
from ferrule.providers.text_calls.openings import Resolve
from ferrule.providers.text_calls.pieces import (
    Parsed,
    Source,
    call_of,
    dumps,
    entries_of,
    is_shaped_as_call,
    json_at,
    named,
    pythonic,
    repaired,
    typed,
    unreadable,
)

_DEBRIS = r"(\s*(</tool_calls?>|</function>|<\|(eom|eot|eom_id|eot_id|call|end|return)\|>|</s>))*"


class Span(Struct, frozen=True):
    start: int
    end: int
    calls: tuple[ToolCall, ...]
    tagged: bool = True
    """It stands in markup that exists for calls alone."""
    prose: str = ""
    """Words for the user that the markup carried."""


def span_at(text: str, start: int, resolve: Resolve, cut: bool) -> Span | None:
    source = Source(text, resolve, cut)
    if text.startswith("```", start):
        return _fenced(source, start)
    if text.startswith(("<|channel|>", "<|start|>"), start):
        return _harmony(source, start)
    if parsed := marked_calls(source, start, _wrapped):
        return Span(start, source.skip(_DEBRIS, parsed[0]), tuple(parsed[1]))
    forms: dict[str, Callable[[Source, int], Parsed | None]] = {
        r"<tool_calls?>\s*": _wrapped,
        r"<\|python_tag\|>\s*": _wrapped,
        r"\[TOOL_CALLS\]\s*": _mistral,
        r"(?=<function=)": _function,
    }
    for opening, form in forms.items():
        if match := source.match(opening, start):
            parsed = form(source, match.end())
            return (
                Span(start, source.skip(_DEBRIS, parsed[0]), tuple(parsed[1])) if parsed else None
            )
    parsed = _bare(source, start) or pythonic(source, start)
    if not parsed or not all(resolve(call.name) for call in parsed[1]):
        return None
    return Span(start, source.skip(_DEBRIS, parsed[0]), tuple(parsed[1]), tagged=False)


def _fenced(source: Source, start: int) -> Span | None:
    at = source.skip(r"```[\w-]*\s*", start)
    calls: list[ToolCall] = []
    while not source.match(r"```|\Z", at):
        inner = span_at(source.text, at, source.resolve, source.cut)
        if inner is None:
            return None
        calls += inner.calls
        at = source.skip(r"[\s,;]*", inner.end)
    return Span(start, source.skip("```", at), tuple(calls), tagged=False) if calls else None


def _bare(source: Source, at: int) -> Parsed | None:
    found = json_at(source.text, at)
    if found is None:
        end = source.find(r"\n```|</tool_call>", at)
        if source.cut:
            return end, [unreadable(source.text[at:end])]
        body = source.text[at:end].rstrip()
        found = repaired(body), at + len(body)
    entries = entries_of(found[0])
    # Data with a `name`, or a tool's definition, is no call.
    if entries and all(is_shaped_as_call(entry) for entry in entries):
        return found[1], [call_of(entry) for entry in entries]
    return None


def _wrapped(source: Source, at: int) -> Parsed | None:
    """What follows an opening tag. The closing one is often missing."""
    if source.match("<function=", at):
        return _function(source, at)
    calls: list[ToolCall] = []
    end = first = source.skip(r"```\w*\s*", at)
    while source.match(r"[\[{]", at := source.skip(r"[\s,;]*", end)):
        if not (found := json_at(source.text, at)):
            break
        calls += map(call_of, entries_of(found[0]))
        end = found[1]
    if end > first and not source.match(r'[\[{"]', at):
        return source.skip(r"[\s\]}]*(```)?(?=\s*(</tool_call|\Z))", end), calls
    if parsed := pythonic(source, first):
        return parsed
    end = source.find(r"</tool_calls?>|<tool_call>|<\|eo", first)
    body = source.text[first:end]
    if not body.strip() or body[0] in "[{":
        entries = [] if source.cut else entries_of(repaired(body))
        return end, [*map(call_of, entries)] or [unreadable(body)]
    return (end, [unreadable(body)]) if source.match("</tool_call", end) else None


def _mistral(source: Source, at: int) -> Parsed | None:
    head = source.match(r"([\w.-]+)\s*(\[CALL_ID\]\w*)?(\[ARGS\])?\s*(?=\{|\Z)", at)
    return named(source, head[1], head.end(), r"\[TOOL_CALLS\]") if head else _wrapped(source, at)


def _function(source: Source, at: int) -> Parsed | None:
    """Llama's `<function=NAME>{…}`, and Qwen's, which has a tag for each parameter."""
    head = source.match(r"""<function=["']?([^>"'\s]*)["']?(>|\Z)\s*""", at)
    if head is None:
        return None
    name, at = head[1], head.end()
    if source.match(r"\{", at):
        return named(source, name, at, "</function>")
    tool, arguments = source.resolve(name), {}
    closing = r"</parameter>(?=\s*(<parameter=|</function>|</tool_call>|\Z))"
    while parameter := source.match(r"""\s*<parameter=["']?([^>"']*)["']?>\n?""", at):
        start = parameter.end()
        end = min(source.find(closing, start), source.find(r"\n<parameter=", start))
        if end == len(source.text):
            end = source.find(r"</parameter>|</function>|</tool_call>", start)
        value = source.text[start:end].removesuffix("\n")
        arguments[parameter[1]] = typed(value, tool, parameter[1])
        at = source.skip("</parameter>", end)
    return len(source.text) if source.cut else at, [ToolCall("", name, dumps(arguments))]


def _harmony(source: Source, start: int) -> Span | None:
    head = source.match(r"(.{0,200}?)<\|message\|>", start)
    if head is None:
        return Span(start, len(source.text), ()) if source.cut else None
    closing = r"<\|(call|end|return|start|channel)\|>"
    end = source.find(closing, head.end())
    body = source.text[head.end() : end]
    recipient = re.search(r"to=(?:functions\.)?([\w.-]+)", head[1])
    if recipient and recipient[1] in ("self", "user"):
        said = body.removesuffix("<|eom|>").removesuffix("<|eot|>") * (recipient[1] == "user")
        return Span(start, end, (), prose=said)
    if recipient and (parsed := in_channel(source, recipient[1], head.end())):
        return Span(start, source.skip(_DEBRIS, parsed[0]), tuple(parsed[1]))
    if recipient or ("commentary" in head[1] and body.lstrip().startswith("{")):
        end, calls = named(source, recipient[1] if recipient else "", head.end(), closing)
        return Span(start, source.skip(_DEBRIS, end), tuple(calls))
    return Span(start, source.skip(_DEBRIS, end), (), prose="" if "analysis" in head[1] else body)
