"""What people's set-ups bring to a session: permission rules, and bundles such as plugins."""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

Verdict = Literal["allow", "ask", "deny"]
VERDICTS: tuple[Verdict, ...] = ("deny", "ask", "allow")


class WrittenRule(Struct, frozen=True):
    verdict: Verdict
    text: str
    origin: str
    """The file that holds it, as the user is shown it. Empty for a flag or a setting."""
    folder: Path
    """Where a relative path starts."""
    top: Path
    """Where `/path` starts in Claude Code's spelling."""
    claude_only: bool = False
    """It comes from a file that knows only Claude Code's spelling."""
    fault: str = ""
    """Set on a rule that closes everything, in place of rules that cannot be read."""

    def __str__(self) -> str:
        return f"the {self.verdict} rule {self.text}" + (
            f" in {self.origin}" if self.origin else ""
        )


class LeftOut(Struct, frozen=True):
    """A locked or configured capability that could not be used."""

    name: str
    kind: str
    reason: str


class Bundle(Struct, frozen=True, kw_only=True):
    """More commands, subagents and hooks. Each is `NAME:PART`, and `PART` where that is clear."""

    name: str
    root: Path
    """Fills in `${CLAUDE_PLUGIN_ROOT}`. Its hooks can read all of it."""
    data: Path | None = None
    """Fills in `${CLAUDE_PLUGIN_DATA}`. Its hooks can write there, and it is made for them."""
    commands: tuple[Path, ...] = ()
    """Markdown files, or folders of them."""
    agents: tuple[Path, ...] = ()
    hooks: tuple[tuple[Path, str], ...] = ()
    """Hook files that the user has accepted, each with the very JSON text that was accepted."""
    files_off: frozenset[Path] = frozenset()
    """The commands and subagents that the user has switched off."""
    hooks_off: frozenset[str] = frozenset()
    """Likewise, each by its event, matcher and condition."""
    held: str = ""
    """Why they may not run now. Until that is mended, its guards refuse what they would check."""

    @property
    def variables(self) -> dict[str, str]:
        folders = {"PLUGIN_ROOT": self.root, "PLUGIN_DATA": self.data}
        names = ((name, it) for key, it in folders.items() for name in (f"CLAUDE_{key}", key))
        return {name: str(folder) for name, folder in names if folder}


def split_list(text: str, separators: str = ",") -> list[str]:
    """The items of a list such as `Read, Bash(cut -d, *)`. Brackets keep an item together."""
    items, depth, start = [], 0, 0
    for mark in re.finditer(rf"[(){{}}{separators}]", text):
        if mark[0] in "({":
            depth += 1
        elif mark[0] in ")}":
            depth = max(depth - 1, 0)
        elif not depth:
            items.append(text[start : mark.start()])
            start = mark.end()
    return [item.strip() for item in (*items, text[start:]) if item.strip()]
