"""The forms that model families mark with tokens of their own.

Each is some sections around calls, and a call is a name with JSON, with tagged arguments, or with
Gemma's literals. The forms are those that vLLM and llama.cpp have parsers for.
"""

import re
from collections.abc import Callable
from typing import Any

from ferrule.contracts.messages import Json, ToolCall
from ferrule.providers.text_calls.pieces import (
    Parsed,
    Source,
    dumps,
    json_at,
    named,
    pythonic,
    typed,
    unreadable,
)

_M3 = r"(?:\]<\]minimax\[>\[)"
_SPACE = r"(?:｜DSML｜ ?|\w+:|ifm\|)?"
_SUFFIX = r"(?::[^\s>]+)?"
_SECTION = (
    rf"{_M3}?</?{_SPACE}(?:\w+_)?(?:tool_|function_|(?<=｜ ))calls?{_SUFFIX}>|"
    r"<[|｜]tool[_▁]calls?(?:[_▁]section)?[_▁](?:begin|start|end)[|｜]>(?:function<｜tool_sep｜>)?|"
    r"<\|(?:(?:START|END)_ACTION|action_(?:start|end)|plugin|tools_(?:pre|suf)fix|tool_call|"
    r"python_(?:start|end)|function_call|content_invoke_tool_json|end_message)\|>|"
    r"<\|message_model\|>[\w.-]*(?=<\|content_invoke)|<\|(?:open|close)\|>tools<\|sep\|>|"
    r"<\|plamo:(?:begin|end)_tool_(?:requests?|arguments):plamo\|>|<ctrl[34]>|"
    r"functools(?=\[)|</function>|<\|tool_call>|<tool_call\|>|<(?:start|end)_function_call>|"
    r"(?:<\|message_sep\|>\s*)?function call<\|role_sep\|>"
)
_NAME = r"(?P<name>[\w.:-]+?)"
_NAME_THEN_JSON = (
    rf"(?:functions\.)?{_NAME}(?::\d+)?\s*<\|tool_call_argument_begin\|>\s*",
    rf"function<｜tool▁sep｜>{_NAME}\s*```json\s*",
    rf"{_NAME}<｜tool▁sep｜>\s*",
    rf"<\|plamo:begin_tool_name:plamo\|>{_NAME}<\|plamo:end_tool_name.*?<\|plamo:msg\|>\s*",
    rf">>>{_NAME}\n(?=\{{)",
)
_QUOTED = r"""\s*=\s*["']?(?P<name>[^"'>\s]+)["']?"""
_TAGGED = (
    (
        rf"{_M3}?<{_SPACE}(?:invoke|function)\s*name{_QUOTED}\s*>",
        rf"<{_SPACE}param(?:eter)?\s*name{_QUOTED}(?P<kind>[^>]*)>(?P<value>.*?)"
        rf"</{_SPACE}param(?:eter)?>(?=\s*(<|\Z))",
        rf"{_M3}?</{_SPACE}(?:invoke|function)>",
    ),
    (
        rf"<\|open\|>call tool{_QUOTED}[^<]*<\|sep\|>",
        rf"<\|open\|>argument key{_QUOTED}(?P<kind>[^<]*)<\|sep\|>(?P<value>.*?)"
        r"<\|close\|>argument<\|sep\|>",
        r"<\|close\|>call<\|sep\|>",
    ),
    (
        rf"{_NAME}\s*(?:<tool_sep{_SUFFIX}>\s*)?(?=<{_SPACE}arg_key|</{_SPACE}tool_call)",
        rf"<{_SPACE}arg_key{_SUFFIX}>(?P<name>[^<]*)</[^>]*>\s*(?P<kind><{_SPACE}arg_type>[^>]*>)?"
        rf"\s*<{_SPACE}arg_value{_SUFFIX}>(?P<value>.*?)</{_SPACE}arg_value{_SUFFIX}>",
        rf"(?=</{_SPACE}tool_call|\Z)",
    ),
)
"""For each form: a call's start, one argument, and its end."""
_GEMMA_QUOTE = r'<\|"\|>|<escape>'
_PLAIN = r"</?tool_calls?>|</function>"
"""Tags that the other forms use too."""

Reader = Callable[[Source, int], Parsed | None]


def marked_calls(source: Source, start: int, in_json: Reader) -> Parsed | None:
    """Markup of these forms that cannot be read is still a call, so it is never an answer."""
    at, calls, is_marked = start, list[ToolCall](), False
    while True:
        here = source.skip(r"[\s,]*", at)
        if section := source.match(_SECTION, here):
            at, is_marked = section.end(), is_marked or not re.fullmatch(_PLAIN, section[0])
            continue
        readers = (_with_json, _with_tags, _gemma, *([_listed, in_json] if is_marked else ()))
        is_open = here > start or source.text[here] in "<>]"
        parsed = next(filter(None, (it(source, here) for it in readers if is_open)), None)
        if not parsed or parsed[0] <= here:
            break
        at, calls = source.skip(r"\s*```(?=<)", parsed[0]), calls + parsed[1]
    if calls or not (is_marked or any(source.match(it[0], start) for it in _TAGGED[:2])):
        return (at, calls) if calls else None
    end = source.find(r"\n\n", at) if source.match(r"\s*\S", at) else len(source.text)
    return end, [unreadable(source.text[start:end])]


def in_channel(source: Source, name: str, at: int) -> Parsed | None:
    """A message to a tool whose body is tags, and not JSON."""
    if not source.match(r"\s*<\w+:", at):
        return None
    arguments, end = _arguments(source, name, _TAGGED[0][1], at)
    if arguments:
        trimmed = {
            key: it.removeprefix("\n").removesuffix("\n") if isinstance(it, str) else it
            for key, it in arguments.items()
        }
        return end, [ToolCall("", name, dumps(trimmed))]
    return marked_calls(source, source.skip(r"\s*", at), lambda *_: None)


def _with_json(source: Source, at: int) -> Parsed | None:
    head = next(filter(None, (source.match(it, at) for it in _NAME_THEN_JSON)), None)
    if head and (head[0][0] != ">" or source.resolve(head["name"])):
        return named(source, head["name"], head.end(), r"<[|｜]|\n```")
    return None


def _with_tags(source: Source, at: int) -> Parsed | None:
    for opening, argument, closing in _TAGGED:
        if head := source.match(opening, at):
            if re.match(_M3, head[0]):
                arguments, end = _elements(source, head["name"], head.end())
            else:
                arguments, end = _arguments(source, head["name"], argument, head.end())
            if closed := source.match(rf"\s*{closing}", end):
                return closed.end(), [ToolCall("", head["name"], dumps(arguments))]
            return len(source.text), [ToolCall("", head["name"], source.text[head.end() :])]
    return None


def _arguments(source: Source, name: str, pattern: str, at: int) -> tuple[Json, int]:
    tool, arguments = source.resolve(name), {}
    while found := source.match(rf"\s*{pattern}", at):
        key, value, at = found["name"].strip(), found["value"], found.end()
        value = re.sub(r"(?s)\A\s*<!\[CDATA\[(.*)\]\]>\s*\Z", r"\1", value)
        is_json = re.search(r'string="false"|type="(?!string)', found["kind"] or "")
        data = json_at(value.strip(), 0) if is_json else None
        arguments[key] = data[0] if data else typed(value, tool, key)
    return arguments, at


def _elements(source: Source, name: str, at: int) -> tuple[Json, int]:
    """MiniMax M3 names each argument by its element, and nests them for objects and lists."""

    def children(at: int, depth: int) -> tuple[list[tuple[str, Any]], int]:
        found: list[tuple[str, Any]] = []
        while depth < 32 and (tag := source.match(rf"\s*{_M3}<([\w.-]+)>", at)):
            inner, at = children(tag.end(), depth + 1)
            end = source.find(rf"{_M3}</{re.escape(tag[1])}>", at)
            value: Any = source.text[tag.end() : end]
            if inner:
                is_list = all(key == "item" for key, _ in inner)
                value = [it for _, it in inner] if is_list else dict(inner)
            found.append((tag[1], value))
            at = source.skip(rf"{_M3}</[^>]*>", end)
        return found, at

    found, end = children(at, 0)
    tool = source.resolve(name)
    return {key: typed(it, tool, key) if isinstance(it, str) else it for key, it in found}, end


def _gemma(source: Source, at: int) -> Parsed | None:
    """`call:name{key:value}`, where keys are bare and a token stands for each quote."""
    if not (head := source.match(rf"call:{_NAME}(?=\{{)", at)):
        return None
    end = source.find(r"<tool_call\|>|<end_function_call>", head.end())
    parts = re.split(_GEMMA_QUOTE, source.text[head.end() : end])
    body = "".join(
        dumps(part) if place % 2 else re.sub(r"([{,]\s*)([\w.-]+)\s*:", r'\1"\2":', part)
        for place, part in enumerate(parts)
    )
    return end, [ToolCall("", head["name"], body)]


def _listed(source: Source, at: int) -> Parsed | None:
    """Apertus's `[{"name": {arguments}}]`, and Python's calls with one on each line."""
    found = json_at(source.text, at)
    entries = found[0] if found and isinstance(found[0], list) else ()
    pairs = [next(iter(it.items())) for it in entries if isinstance(it, dict) and len(it) == 1]
    if found and pairs and len(pairs) == len(entries):
        return found[1], [ToolCall("", name, dumps(arguments)) for name, arguments in pairs]
    line = Source(
        source.text[: source.find(r"\n|</?\|?(function_calls|\w+_end)", at)], source.resolve, False
    )
    return pythonic(line, at)
