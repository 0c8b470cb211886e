"""Reads `hooks.json`, in Ferrule's form or Claude Code's."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ferrule.config.files import Warn, convert_entry, parse_json, unknown_key
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import one_line

EVENTS = (
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "PreToolUse",
    "PreCommit",
    "PermissionRequest",
    "PermissionDenied",
    "PostToolUse",
    "SubagentStart",
    "SubagentStop",
    "Notification",
    "Stop",
)

# Without these, a guard copied from Claude Code would load and never match.
_CLAUDE_NAMES = {
    "run_shell": "Bash",
    "read_file": "Read",
    "write_file": "Write",
    "edit_file": "Edit",
    "glob_files": "Glob",
    "grep_files": "Grep",
    "fetch_url": "WebFetch",
    "todo_write": "TodoWrite",
    "task": "Task",
}


class _Entry(Struct):
    command: Annotated[str, Meta(min_length=1)]
    matcher: str | None = None
    timeout_sec: Annotated[float, Meta(gt=0, le=86_400)] = 5
    on_error: Literal["continue", "warn", "allow", "block"] = "continue"


class Hook(Struct, frozen=True):
    event: str
    command: str
    matcher: str
    seconds: float
    blocks_on_error: bool
    file: Path
    nested: bool
    """It is written in Claude Code's form."""

    def __str__(self) -> str:
        return f"{self.event} hook `{one_line(self.command, 60)}` in {self.file}"

    def matches(self, tool: str, other_names: Iterable[str]) -> bool:
        if not self.matcher or not tool:
            return True
        names = (tool, *other_names, claude_name(tool))
        return any(re.fullmatch(self.matcher, name) for name in names)


def claude_name(tool: str) -> str:
    return _CLAUDE_NAMES.get(tool, tool)


def parse_hooks(text: str, file: Path, warn: Warn) -> list[Hook]:
    try:
        table = parse_json(text, file)
    except FerruleError as error:
        warn(f"{error} None of its hooks run.")
        return []
    pairs = [pair for pair in table.items() if pair[0] not in ("hooks", "$schema", "description")]
    if isinstance(inner := table.get("hooks", {}), dict):
        pairs += inner.items()
    else:
        warn(f'{file}: "hooks" is ignored: it must map events to lists.')
    hooks: list[Hook] = []
    for event, entries in pairs:
        if event not in EVENTS:
            warn(f"{file}: {unknown_key(event, EVENTS)}")
            continue
        for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
            hooks += _hooks(entry, event, file, f"{file}: {event} hook {number}", warn)
    return hooks


def _hooks(raw: Any, event: str, file: Path, where: str, warn: Warn) -> Iterator[Hook]:
    nested = isinstance(raw, dict) and isinstance(raw.get("hooks"), list)
    shared = {key: value for key, value in raw.items() if key != "hooks"} if nested else {}
    for item in raw["hooks"] if nested else [raw]:
        fields = {"command": item} if isinstance(item, str) else item
        if isinstance(fields, dict):
            fields = shared | fields
            if (kind := fields.pop("type", "command")) != "command":
                warn(f"{where} is skipped: its type is {kind!r}, and only 'command' can run.")
                continue
            if "timeout" in fields:
                fields.setdefault("timeout_sec", fields.pop("timeout"))
        if entry := convert_entry(fields, _Entry, where, warn):
            matcher = "" if entry.matcher in (None, "*") else str(entry.matcher)
            try:
                re.compile(matcher)
            except (re.error, OverflowError, RecursionError) as error:
                warn(f"{where} is skipped: its matcher is not a regular expression: {error}.")
                continue
            blocks = entry.on_error == "block"
            yield Hook(event, entry.command, matcher, entry.timeout_sec, blocks, file, nested)
