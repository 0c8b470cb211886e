"""A hook, the events that it can run at, and what one file of hooks gave."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from ferrule.contracts.text import one_line
from ferrule.system.patterns import compile_pattern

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
GUARD_EVENTS = ("UserPromptSubmit", "PreToolUse", "PreCommit", "PermissionRequest")
TOOL_EVENTS = ("PreToolUse", "PreCommit", "PermissionRequest", "PermissionDenied", "PostToolUse")
CANNOT_REFUSE = ("SessionEnd", "PermissionDenied", "SubagentStop", "Notification")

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


class Hook(Struct, frozen=True):
    event: str
    command: str
    matcher: str
    seconds: float
    blocks_on_error: bool
    file: Path
    line: int
    nested: bool
    """It is written in Claude Code's form."""

    def __str__(self) -> str:
        return f"{self.event} hook `{one_line(self.command, 60)}` in {self.file}"

    def matches(self, names: Iterable[str]) -> bool:
        """Whether the matcher fits one of these names of tools. May raise `PatternTooSlow`."""
        pattern = compile_pattern(self.matcher)
        return any(pattern.fullmatch(it) for name in names for it in {name, claude_name(name)})


class HookFile(Struct):
    hooks: list[Hook] = []
    faults: list[str] = []
    stopped: dict[str, str] = {}
    """The events whose guard cannot run, each with the fault. Nothing passes them."""

    def fault(self, text: str, stops: Iterable[str] = ()) -> None:
        events = [event for event in stops if event not in CANNOT_REFUSE]
        if not set(events) <= set(GUARD_EVENTS):
            events = list(GUARD_EVENTS)  # By the time of the others, it would be too late.
        if events:
            text += " A guard is at stake, so nothing passes until this is mended."
        self.faults.append(text)
        self.stopped = dict.fromkeys(events, text) | self.stopped


def claude_name(tool: str) -> str:
    return _CLAUDE_NAMES.get(tool, tool)
