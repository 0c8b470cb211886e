"""Reads `hooks.json`, in Ferrule's form or Claude Code's."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ferrule.config.document import BadValue, Node, add_field, parse_document
from ferrule.config.files import closest, unknown_key
from ferrule.config.values import bad_value, convert, folded
from ferrule.contracts.errors import FerruleError
from ferrule.features.hooks.hook import EVENTS, GUARD_EVENTS, Hook, HookFile
from ferrule.system.patterns import BadPattern, compile_pattern

_REMARKS = ("$schema", "description")
_LENIENT = ("continue", "warn", "allow", "none", "")


class _Entry(Struct):
    command: Annotated[str, Meta(min_length=1)]
    matcher: str = ""
    timeout_sec: Annotated[float, Meta(gt=0, le=86_400)] = 5
    on_error: Literal["continue", "warn", "allow", "block"] = "continue"


def parse_hooks(text: str, file: Path) -> HookFile:
    found = HookFile()
    try:
        document = parse_document(text, file)
    except FerruleError as error:
        guards = re.search(f"(?i)block|{'|'.join(GUARD_EVENTS)}", text)
        found.fault(f"{error} None of its hooks run.", GUARD_EVENTS if guards else ())
        return found
    seen = set()
    for node in _events(document):
        event = node.name.strip()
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
            entry = _entry(item, shared, found)
        except BadValue as fault:
            stops = _blocks([*shared, *item.walk()]) or (
                event in GUARD_EVENTS and any(map(_repeats_key, (group, item)))
            )
            loss = f"{what} {'cannot run' if stops else 'is skipped'}"
            found.fault(fault.costing(loss), [event] if stops else ())
        else:
            blocks = entry.on_error == "block"
            timing = (entry.timeout_sec, blocks, file, item.line, bool(lists))
            found.hooks.append(Hook(event, entry.command, entry.matcher, *timing))


def _entry(item: Node, shared: list[Node], found: HookFile) -> _Entry:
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
    return convert(item.with_fields(fields), _Entry, found.fault)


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
