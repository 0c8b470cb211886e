"""The ways in which models write calls: Hermes, Qwen XML, Mistral, Llama, gpt-oss, bare JSON."""

import ast
import json
import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ferrule.contracts.messages import Json, ToolCall
from ferrule.contracts.tools import ToolSpec
from ferrule.providers.text_calls.openings import Resolve

_NAME_KEYS = ("name", "tool", "tool_name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "tool_input")
_DEBRIS = r"(\s*(</tool_calls?>|</function>|<\|(eom_id|eot_id|call|end|return)\|>|</s>))*"


class Span(Struct, frozen=True):
    start: int
    end: int
    calls: tuple[ToolCall, ...]
    tagged: bool = True
    """It stands in markup that exists for calls alone."""
    prose: str = ""
    """Words for the user that the markup carried."""


class _Source(Struct, frozen=True):
    text: str
    resolve: Resolve
    cut: bool

    def match(self, pattern: str, at: int) -> re.Match[str] | None:
        return re.compile(pattern, re.DOTALL).match(self.text, at)

    def skip(self, pattern: str, at: int) -> int:
        match = self.match(pattern, at)
        return match.end() if match else at

    def find(self, pattern: str, at: int) -> int:
        match = re.compile(pattern).search(self.text, at)
        return match.start() if match else len(self.text)


Parsed = tuple[int, list[ToolCall]]


def span_at(text: str, start: int, resolve: Resolve, cut: bool) -> Span | None:
    source = _Source(text, resolve, cut)
    if text.startswith("```", start):
        return _fenced(source, start)
    if text.startswith(("<|channel|>", "<|start|>"), start):
        return _harmony(source, start)
    forms: dict[str, Callable[[_Source, int], Parsed | None]] = {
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
    parsed = _bare(source, start) or _pythonic(source, start)
    if not parsed or not all(resolve(call.name) for call in parsed[1]):
        return None
    return Span(start, source.skip(_DEBRIS, parsed[0]), tuple(parsed[1]), tagged=False)


def json_at(text: str, at: int) -> tuple[Any, int] | None:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, at)
    except (ValueError, RecursionError):
        return None


def _fenced(source: _Source, start: int) -> Span | None:
    at = source.skip(r"```[\w-]*\s*", start)
    calls: list[ToolCall] = []
    while not source.match(r"```|\Z", at):
        inner = span_at(source.text, at, source.resolve, source.cut)
        if inner is None:
            return None
        calls += inner.calls
        at = source.skip(r"[\s,;]*", inner.end)
    return Span(start, source.skip("```", at), tuple(calls), tagged=False) if calls else None


def _bare(source: _Source, at: int) -> Parsed | None:
    found = json_at(source.text, at)
    if found is None:
        end = source.find(r"\n```|</tool_call>", at)
        if source.cut:
            return end, [_unreadable(source.text[at:end])]
        body = source.text[at:end].rstrip()
        found = _repaired(body), at + len(body)
    entries = _entries(found[0])
    # Data with a `name`, or a tool's definition, is no call.
    if entries and all(_shaped_as_call(entry) for entry in entries):
        return found[1], [_call(entry) for entry in entries]
    return None


def _wrapped(source: _Source, at: int) -> Parsed | None:
    """What follows an opening tag. The closing one is often missing."""
    if source.match("<function=", at):
        return _function(source, at)
    calls: list[ToolCall] = []
    end = first = source.skip(r"```\w*\s*", at)
    while source.match(r"[\[{]", at := source.skip(r"[\s,;]*", end)):
        if not (found := json_at(source.text, at)):
            break
        calls += map(_call, _entries(found[0]))
        end = found[1]
    if end > first and not source.match(r'[\[{"]', at):
        return source.skip(r"[\s\]}]*(```)?(?=\s*(</tool_call|\Z))", end), calls
    if parsed := _pythonic(source, first):
        return parsed
    end = source.find(r"</tool_calls?>|<tool_call>|<\|eo", first)
    body = source.text[first:end]
    if not body.strip() or body[0] in "[{":
        entries = [] if source.cut else _entries(_repaired(body))
        return end, [*map(_call, entries)] or [_unreadable(body)]
    return (end, [_unreadable(body)]) if source.match("</tool_call", end) else None


def _mistral(source: _Source, at: int) -> Parsed | None:
    named = source.match(r"([\w.-]+)\s*(\[CALL_ID\]\w*)?(\[ARGS\])?\s*(?=\{|\Z)", at)
    return (
        _named(source, named[1], named.end(), r"\[TOOL_CALLS\]") if named else _wrapped(source, at)
    )


def _named(source: _Source, name: str, at: int, closing: str) -> Parsed:
    """JSON arguments after a name. Broken ones are passed on as they are, to be mended."""
    found = json_at(source.text, at)
    end = found[1] if found else source.find(closing, at)
    return end, [ToolCall("", name, source.text[at:end].strip() or "{}")]


def _function(source: _Source, at: int) -> Parsed | None:
    """Llama's `<function=NAME>{…}`, and Qwen's, which has a tag for each parameter."""
    head = source.match(r"""<function=["']?([^>"'\s]*)["']?(>|\Z)\s*""", at)
    if head is None:
        return None
    name, at = head[1], head.end()
    if source.match(r"\{", at):
        return _named(source, name, at, "</function>")
    tool, arguments = source.resolve(name), {}
    closing = r"</parameter>(?=\s*(<parameter=|</function>|</tool_call>|\Z))"
    while parameter := source.match(r"""\s*<parameter=["']?([^>"']*)["']?>\n?""", at):
        start = parameter.end()
        end = min(source.find(closing, start), source.find(r"\n<parameter=", start))
        if end == len(source.text):
            end = source.find(r"</parameter>|</function>|</tool_call>", start)
        value = source.text[start:end].removesuffix("\n")
        arguments[parameter[1]] = _typed(value, tool, parameter[1])
        at = source.skip("</parameter>", end)
    return len(source.text) if source.cut else at, [ToolCall("", name, _dumps(arguments))]


def _typed(value: str, tool: ToolSpec | None, name: str) -> Any:
    """XML has only text, so the schema says which values are JSON."""
    member = tool.schema.get("properties", {}).get(name) if tool else None
    if not isinstance(member, dict):
        return value
    options = [member, *member.get("anyOf", ()), *member.get("oneOf", ())]
    kinds = [option["type"] for option in options if isinstance(option, dict) and "type" in option]
    if not kinds or any("string" in kind for kind in kinds):
        return value
    word = {"True": "true", "False": "false", "None": "null"}.get(value.strip(), value.strip())
    found = json_at(word, 0)
    return found[0] if found and found[1] == len(word) else value


def _harmony(source: _Source, start: int) -> Span | None:
    head = source.match(r"(.{0,200}?)<\|message\|>", start)
    if head is None:
        return Span(start, len(source.text), ()) if source.cut else None
    closing = r"<\|(call|end|return|start|channel)\|>"
    end = source.find(closing, head.end())
    body = source.text[head.end() : end]
    recipient = re.search(r"to=(?:functions\.)?([\w.-]+)", head[1])
    if recipient or ("commentary" in head[1] and body.lstrip().startswith("{")):
        end, calls = _named(source, recipient[1] if recipient else "", head.end(), closing)
        return Span(start, source.skip(_DEBRIS, end), tuple(calls))
    return Span(start, source.skip(_DEBRIS, end), (), prose="" if "analysis" in head[1] else body)


def _pythonic(source: _Source, at: int) -> Parsed | None:
    """Llama's `[name(key="value")]`. Only literals are read, and nothing is evaluated."""
    match = source.match(r"\[[\w.]+\(.*\)\]|[\w.]+\(.*\)", at)
    if match is None:
        return None
    calls = []
    try:
        tree = ast.parse(match[0], mode="eval").body
        for node in tree.elts if isinstance(tree, ast.List) else [tree]:
            if not isinstance(node, ast.Call) or node.args:
                return None
            arguments = {word.arg: ast.literal_eval(word.value) for word in node.keywords}
            calls.append(ToolCall("", ast.unparse(node.func), _dumps(arguments)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return match.end(), calls


def _entries(value: Any) -> list[Json]:
    if isinstance(value, dict):
        value = value.get("tool_calls") or value.get("tool_call") or value
    entries = value if isinstance(value, list) else [value]
    return [
        entry["function"] if isinstance(entry.get("function"), dict) else entry
        for entry in entries
        if isinstance(entry, dict)
    ]


def _shaped_as_call(entry: Json) -> bool:
    known = entry.keys() <= {*_NAME_KEYS, *_ARGUMENT_KEYS, "id", "type"}
    return known and any(key in entry for key in _ARGUMENT_KEYS)


def _call(entry: Json) -> ToolCall:
    key = next((key for key in _NAME_KEYS if isinstance(entry.get(key), str)), "")
    beside = {name: value for name, value in entry.items() if name != key}
    arguments = next((entry[name] for name in _ARGUMENT_KEYS if name in entry), beside) or {}
    text = arguments if isinstance(arguments, str) else _dumps(arguments)
    return ToolCall("", entry.get(key, "") if key else "", text)


def _unreadable(body: str) -> ToolCall:
    """A call that cannot run, so that the model is told and tries again."""
    name = re.search(r'"name"\s*:\s*"([^"]*)"', body)
    return ToolCall("", name[1] if name else "", body.strip())


def _repaired(body: str) -> Any:
    """Mends quotes, commas and brackets. A value that was left open is never closed by a guess."""
    outside = re.sub(r"""(?s)"(\\.|[^"\\])*+"|'(\\.|[^'\\])*+'""", "", body).rstrip()
    if '"' in outside or "'" in outside or not outside.endswith(("}", "]")):
        return None
    import json_repair

    try:
        return json_repair.loads(body)
    except (ValueError, RecursionError):
        return None


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
