"""Reads what many forms of a call share: JSON, Python literals, and values of a known type."""

import ast
import json
import re
from typing import Any

from msgspec import Struct

from ferrule.contracts.messages import Json, ToolCall
from ferrule.contracts.tools import ToolSpec
from ferrule.providers.text_calls.openings import Resolve

_NAME_KEYS = ("name", "tool", "tool_name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "tool_input")


class Source(Struct, frozen=True):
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


def json_at(text: str, at: int) -> tuple[Any, int] | None:
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, at)
    except (ValueError, RecursionError):
        return None


def named(source: Source, name: str, at: int, closing: str) -> Parsed:
    """JSON arguments after a name. Broken ones are passed on as they are, to be mended."""
    found = json_at(source.text, at)
    end = found[1] if found else source.find(closing, at)
    return end, [ToolCall("", name, source.text[at:end].strip() or "{}")]


def typed(value: str, tool: ToolSpec | None, name: str) -> Any:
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


def pythonic(source: Source, at: int) -> Parsed | None:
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
            calls.append(ToolCall("", ast.unparse(node.func), dumps(arguments)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return match.end(), calls


def entries_of(value: Any) -> list[Json]:
    if isinstance(value, dict):
        value = value.get("tool_calls") or value.get("tool_call") or value
    entries = value if isinstance(value, list) else [value]
    return [
        entry["function"] if isinstance(entry.get("function"), dict) else entry
        for entry in entries
        if isinstance(entry, dict)
    ]


def is_shaped_as_call(entry: Json) -> bool:
    known = entry.keys() <= {*_NAME_KEYS, *_ARGUMENT_KEYS, "id", "type", "tool_call_id"}
    return known and any(key in entry for key in _ARGUMENT_KEYS)


def call_of(entry: Json) -> ToolCall:
    key = next((key for key in _NAME_KEYS if isinstance(entry.get(key), str)), "")
    beside = {name: value for name, value in entry.items() if name != key}
    arguments = next((entry[name] for name in _ARGUMENT_KEYS if name in entry), beside) or {}
    text = arguments if isinstance(arguments, str) else dumps(arguments)
    return ToolCall("", entry.get(key, "") if key else "", text)


def unreadable(body: str) -> ToolCall:
    """A call that cannot run, so that the model is told and tries again."""
    name = re.search(r'"name"\s*:\s*"([^"]*)"', body)
    return ToolCall("", name[1] if name else "", body.strip())


def repaired(body: str) -> Any:
    """Mends quotes, commas and brackets. A value that was left open is never closed by a guess."""
    outside = re.sub(r"""(?s)"(\\.|[^"\\])*+"|'(\\.|[^'\\])*+'""", "", body).rstrip()
    if '"' in outside or "'" in outside or not outside.endswith(("}", "]")):
        return None
    import json_repair

    try:
        return json_repair.loads(body)
    except (ValueError, RecursionError):
        return None


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
