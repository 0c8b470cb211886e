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


def gives_advice(command: str, failed: bool) -> bool:
    """What other commands show may be a file's or a program's text."""
    words = command.split()
    is_report = words[:1] == ["/mcp"] and "logs" not in words
    return is_report or (failed and not command.startswith("!"))


def for_the_chat(advice: str) -> str:
    return _apply(advice, _IN_THE_CHAT)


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
