"""A hook, the events that it can run at, and what one file of hooks gave."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from ferrule.contracts.setup import Bundle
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
    "PostToolUseFailure",
    "PreCompact",
    "PostCompact",
    "SubagentStart",
    "SubagentStop",
    "Notification",
    "Stop",
)
GUARD_EVENTS = ("UserPromptSubmit", "PreToolUse", "PreCommit", "PermissionRequest")
TOOL_EVENTS = (*GUARD_EVENTS[1:], "PermissionDenied", "PostToolUse", "PostToolUseFailure")
CANNOT_REFUSE = ("SessionEnd", "PermissionDenied", "SubagentStop", "Notification", "PostCompact")
STOPS = " A guard is at stake, so nothing passes until this is mended."
LACKING_EVENTS = (
    *("Setup", "InstructionsLoaded", "UserPromptExpansion", "MessageDisplay", "PostToolBatch"),
    *("TaskCreated", "TaskCompleted", "StopFailure", "TeammateIdle", "ConfigChange", "CwdChanged"),
    *("DirectoryAdded", "FileChanged", "WorktreeCreate", "WorktreeRemove", "Elicitation"),
    "ElicitationResult",
)
"""Claude Code's events that never come here."""


class Hook(Struct, frozen=True):
    event: str
    command: str
    matcher: str
    seconds: float
    blocks_on_error: bool
    file: Path
    line: int
    claude: bool
    """It is written in Claude Code's form, and behaves as it would there."""
    args: tuple[str, ...] | None = None
    """If there are any, `command` is a program and no shell is used."""
    condition: str = ""
    """A permission rule that the call must fit."""
    background: bool = False
    dialect: str = ""
    """`AGENT:EVENT`, for a hook that was written for that agent's event."""
    folder: Path | None = None
    """Where a project's hook runs. Any other runs in the workspace."""
    bundle: Bundle | None = None
    tool_name: str = ""
    """While it fires for a call: the name that its own agent has for the tool."""

    def __str__(self) -> str:
        return f"{self.event} hook `{one_line(self.command_line, 60)}` in {self.file}"

    @property
    def held(self) -> str:
        """Why it may not run, though the user has accepted it."""
        return self.bundle.held if self.bundle else ""

    @property
    def command_line(self) -> str:
        return self.command if self.args is None else shlex.join([self.command, *self.args])

    @property
    def identity(self) -> tuple[str, ...]:
        """The same for a hook and its copy."""
        return self.event, self.command_line.strip(), self.bundle.name if self.bundle else ""


class HookFile(Struct):
    hooks: list[Hook] = []
    faults: list[str] = []
    stopped: dict[str, str] = {}
    """The events whose guard cannot run, each with the fault. Nothing passes them."""
    unsupported: list[str] = []
    """The events and keys that have no effect here."""
    written: str = ""
    """Of a settings file, the part that trust covers."""
    disabled: bool = False
    of_plugin: bool = False
    """Its user cannot mend it, so a key that is like none of ours is no fault."""

    def fault(self, text: str, stops: Iterable[str] = ()) -> None:
        events = [event for event in stops if event not in CANNOT_REFUSE]
        if not set(events) <= set(GUARD_EVENTS):
            events = list(GUARD_EVENTS)  # By the time of the others, it would be too late.
        if events:
            text += STOPS
        self.faults.append(text)
        self.stopped = dict.fromkeys(events, text) | self.stopped
