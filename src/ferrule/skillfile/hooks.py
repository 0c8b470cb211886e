"""Reads a file of hooks, in Ferrule's form or Claude Code's."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from ferrule.config.document import BadValue, Node, add_field, parse_document
from ferrule.config.files import closest, unknown_key
from ferrule.config.values import bad_value, convert, folded
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable
from ferrule.skillfile.hook import EVENTS, GUARD_EVENTS, LACKING_EVENTS, TOOL_EVENTS, Hook, HookFile
from ferrule.system.patterns import BadPattern, compile_pattern

_REMARKS = ("$schema", "description")
_LENIENT = ("continue", "warn", "allow", "none", "")
_CLAUDE_SECONDS = {"UserPromptSubmit": 30, "SessionEnd": 5}
_DIALECT = r"^((codex|cursor|gemini):\w+)?$"
_DIALECTS = "codex:EVENT, cursor:EVENT or gemini:EVENT"
_IDLE_KEYS = ("statusMessage", "once", "asyncRewake")


class _Entry(Struct):
    command: Annotated[str, Meta(min_length=1)]
    matcher: str = ""
    timeout_sec: Annotated[float, Meta(gt=0, le=86_400)] = 5
    on_error: Literal["continue", "warn", "allow", "block"] = "continue"


class _ClaudeEntry(_Entry, rename={"condition": "if", "background": "async"}):
    args: tuple[str, ...] | None = None
    shell: Literal["bash"] = "bash"
    condition: str = ""
    background: bool = False
    dialect: Annotated[str, Meta(pattern=_DIALECT, description=_DIALECTS)] = ""


def parse_hooks(
    text: str, file: Path, *, is_settings: bool = False, of_plugin: bool = False
) -> HookFile:
    """Never raises. Of a settings file, only the key `hooks` is read."""
    found = HookFile(of_plugin=of_plugin)
    try:
        document = parse_document(text, file)
    except FerruleError as error:
        guards = re.search(f"(?i)block|{'|'.join(GUARD_EVENTS)}", text)
        if not is_settings or "hooks" in text:
            found.fault(f"{error} None of its hooks run.", GUARD_EVENTS if guards else ())
        return found
    if is_settings:
        parts = tuple(it for it in document.children if it.name == "hooks" and it.value)
        found.written = _written(parts)
        found.disabled = document.value.get("disableAllHooks") is True
        document = replace(document, children=() if found.disabled else parts)
    seen = set()
    for node in _events(document):
        event = node.name.strip()
        if event in LACKING_EVENTS:
            found.unsupported.append(event)
            continue
        if event not in EVENTS:
            meant = closest(event, EVENTS)
            stops = [meant] if meant else GUARD_EVENTS
            text = f"{node.place}: {unknown_key(event, EVENTS)}"
            found.fault(text, stops if _blocks(node.walk()) else ())
            continue
        if event in seen:
            found.fault(f"{node.place}: the key {event!r} is given twice. Both lists run.")
        seen.add(event)
        entries = node.children if isinstance(node.value, list) else [node]
        for number, entry in enumerate((it for it in entries if it.value is not None), 1):
            _add_group(found, entry, event, file, f"{event} hook {number}")
    return found


def _written(parts: tuple[Node, ...]) -> str:
    """With all the values of a key that is given twice, since each may run."""

    def whole(node: Node) -> object:
        if isinstance(node.value, dict) and not _repeats_key(node):
            return {child.name: whole(child) for child in node.children}
        if isinstance(node.value, dict):
            return [{child.name: whole(child)} for child in node.children]
        return list(map(whole, node.children)) if isinstance(node.value, list) else node.value

    value = whole(parts[0]) if len(parts) == 1 else list(map(whole, parts))
    return encodable(json.dumps({"hooks": value}, indent=2, ensure_ascii=False)) if parts else ""


def _events(document: Node) -> Iterable[Node]:
    for node in document.children:
        if node.name == "hooks" and isinstance(node.value, dict):
            yield from node.children
        elif node.name not in _REMARKS and node.value not in (None, []):
            yield node


def _add_group(found: HookFile, group: Node, event: str, file: Path, what: str) -> None:
    """One entry, or the `hooks` of a group in Claude Code's form, which share its other keys."""
    lists = [it for it in group.children if it.name == "hooks" and isinstance(it.value, list)]
    shared = [it for it in group.children if it not in lists] if lists else []
    for item in [it for hooks in lists for it in hooks.children] if lists else [group]:
        try:
            entry = _entry(item, shared, found, event if lists else "")
        except BadValue as fault:
            stops = _blocks([*shared, *item.walk()]) or (
                event in GUARD_EVENTS and any(map(_repeats_key, (group, item)))
            )
            loss = f"{what} {'cannot run' if stops else 'is skipped'}"
            found.fault(fault.costing(loss), [event] if stops else ())
        else:
            blocks = entry.on_error == "block"
            timing = (entry.timeout_sec, blocks, file, item.line, bool(lists))
            hook = Hook(event, entry.command, entry.matcher, *timing)
            if isinstance(entry, _ClaudeEntry):
                more = {
                    name: getattr(entry, name)
                    for name in ("args", "condition", "background", "dialect")
                }
                hook = replace(hook, **more)
            if hook.condition and event not in TOOL_EVENTS:
                found.fault(f"{item.place}: {what} never runs, since `if` is only for tools.")
            else:
                found.hooks.append(hook)


def _entry(item: Node, shared: list[Node], found: HookFile, claude_event: str) -> _Entry:
    if isinstance(item.value, str):
        item = item.holding({"command": item.value})
    if not isinstance(item.value, dict):
        raise bad_value(item, "a command in quotes, or an object with a command")
    fields = _fields(shared) | _fields(item.children)
    kind = fields.pop("type", None)
    if kind and str(kind.value or "command").strip().lower() != "command":
        raise bad_value(kind, "command, the only type that can run")
    for key, node in fields.items():
        if key not in _Entry.__struct_fields__ and _blocks([node]):
            raise BadValue(node, f"write on_error in place of {node.name}.")
    if (matcher := fields.get("matcher")) and isinstance(matcher.value, str):
        fields["matcher"] = matcher.holding(_matcher(matcher))
    if not claude_event:
        return convert(item.with_fields(fields), _Entry, found.fault)
    fields.setdefault("timeout_sec", item.holding(_CLAUDE_SECONDS.get(claude_event, 600)))
    if (seconds := fields["timeout_sec"].value) and type(seconds) in (int, float):
        # Those who take it for milliseconds write more than a day.
        fields["timeout_sec"] = fields["timeout_sec"].holding(min(seconds, 86_400))
    if "asyncRewake" in fields:
        fields.setdefault("async", fields["asyncRewake"])
    fields.pop("description", None)
    known = _ClaudeEntry.__struct_encode_fields__
    foreign = [key for key in fields if found.of_plugin and not closest(key, known)]
    found.unsupported += [key for key in (*_IDLE_KEYS, *foreign) if fields.pop(key, None)]
    return convert(item.with_fields(fields), _ClaudeEntry, found.fault)


def _fields(nodes: Iterable[Node]) -> dict[str, Node]:
    names = {folded(name): name for name in _Entry.__struct_fields__} | {"timeout": "timeout_sec"}
    fields: dict[str, Node] = {}
    for node in nodes:
        if node.value is not None:
            add_field(fields, names.get(folded(node.name), node.name), node)
    return fields


def _matcher(node: Node) -> str:
    """No tool's name has a space at its ends, so those around `|` are only layout."""
    matcher = "|".join(part.strip() for part in node.value.split("|"))
    matcher = matcher.replace("( ", "(").replace(" )", ")")
    if re.fullmatch(r"[\w:,| -]+", matcher):
        matcher = "|".join(part.strip() for part in matcher.split(","))
    if matcher in ("", "*"):
        return ""
    try:
        compile_pattern(matcher)
    except BadPattern as error:
        wanted = f"a regular expression, such as `.*_file` or `write_file|run_shell` ({error})"
        raise bad_value(node, wanted) from None
    return matcher


def _blocks(nodes: Iterable[Node]) -> bool:
    """Whether an `on_error`, however it is spelt, says anything but to go on."""
    return any(
        closest(folded(node.name), ["onerror", "onfailure"], 0.75)
        and str(node.value).strip().lower() not in _LENIENT
        for node in nodes
    )


def _repeats_key(node: Node) -> bool:
    return isinstance(node.value, dict) and len(node.children) > len(node.value)
