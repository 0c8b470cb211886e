"""Advice is written for a shell. Here it names the control that is on the screen."""

import re
from collections.abc import Callable, Iterable

from ferrule.contracts.blocks import Block, TextBlock

_Rewording = tuple[tuple[str, str], ...]

_IN_THE_CHAT: _Rewording = (
    (r"`ferrule trust`", "/hooks trust"),
    (r"`ferrule sessions list`", "/resume"),
    (r"`ferrule tools list`", "/tools"),
    (r"`ferrule (import|mcp approve [^` ]+|schedule (?:log|resume) [^` ]+)`", r"/\1"),
    (r"`ferrule capability (?:assign|install|list|remove|update)\b[^`]*`", "/capabilities"),
    (r"\b(Check|with) --skills\.", r"\1 `skills` in config.toml."),
    (r"\b(and|Use) --sandbox (strict|warn)\b", r'\1 `sandbox = "\2"` in config.toml'),
    (r" \(--workspace\)", ""),
)
_IN_THE_CATALOG: _Rewording = (
    (r"Grant some with `ferrule capability assign (\S+) .*`", r"Open \1 under Installed for that"),
    (r"(?::|, as with) `ferrule capability assign ([^`: ]+)[^`]*`", r": open \1 under Installed"),
    (r"`ferrule capability update [^`]*` restores", "Updating it under Installed restores"),
    (
        r"(?:run )?`ferrule capability (assign|remove|update) ([^` ]+)[^`]*`",
        r"\1 \2 under Installed",
    ),
    (r"`ferrule mcp approve ([^` ]+)`", r"/mcp approve \1"),
    (r"with --subdirectory\b", "by its URL, or as `subdirectory` in a pasted descriptor"),
    (r"\(--id\)", "as `id` in a pasted descriptor"),
    (r"--as-plugin on\b", 'A pasted descriptor with `"kind": "plugin"` for'),
    (r", or add --everywhere|; --everywhere would update it there too", ""),
)


def gives_advice(command: str, failed: bool) -> bool:
    """What other commands show may be a file's or a program's text."""
    words = command.split()
    is_report = words[:1] == ["/mcp"] and "logs" not in words
    return is_report or (failed and not command.startswith("!"))


def for_the_chat(advice: str) -> str:
    return _apply(advice, _IN_THE_CHAT)


def for_the_catalog(advice: str) -> str:
    return _apply(advice, _IN_THE_CATALOG)


def reworded(blocks: Iterable[Block], reword: Callable[[str], str]) -> list[Block]:
    """Code, diffs and tables hold other people's text, and stay as they are."""
    return [
        TextBlock(reword(it.text)) if isinstance(it, TextBlock) and not it.language else it
        for it in blocks
    ]


def _apply(advice: str, rewording: _Rewording) -> str:
    for pattern, words in rewording:
        advice = re.sub(pattern, words, advice)
    return advice
