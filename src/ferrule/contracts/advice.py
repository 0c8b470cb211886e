"""Advice is written for the command line. In a chat, it names a control that is there."""

import re

from msgspec.structs import replace

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.events import Denial, Event, Notice, Shown, ToolFinished, TurnEnded

_FLAGS = {
    "use --continue": "send a message to go on",
    "with --continue": "with a message",
    "with --resume and": "with /resume and",
    "--gate": "/gate",
    "--model": "/model",
    "--base-url": "`base_url` in config.toml",
    "--max-cost": "`max_cost` in config.toml",
    "--max-steps": "`max_steps` in config.toml",
    "--timeout": "`timeout` in config.toml",
}
_COMMANDS = {
    r"`ferrule trust`": "/hooks trust",
    r"`ferrule sessions list`": "/resume",
    r"`ferrule tools list`": "/tools",
    r"`ferrule (import|index|mcp (?:approve|login) [^` ]+|schedule (?:log|resume) [^` ]+)`": r"/\1",
    r"\b(Check|with) --skills\.": r"\1 `skills` in config.toml.",
    r"\b(and|Use) --sandbox (strict|warn)\b": r'\1 `sandbox = "\2"` in config.toml',
    r" \(--workspace\)": "",
}
_CATALOG_COMMAND = r"`ferrule capability (?:assign|install|list|remove|update)\b[^`]*`"


def without_flags(advice: str) -> str:
    """Names the slash command or the setting in place of each flag. Quoted code stays."""
    pattern = rf"`[^`]*`|(?<!\S)(?:{'|'.join(_FLAGS)})(?![\w=-])"
    return re.sub(pattern, lambda found: _FLAGS.get(found[0], found[0]), advice)


class Wording:
    """For one front end. `catalog` is what it calls the place where capabilities are managed."""

    def __init__(self, catalog: str) -> None:
        self._changes = _COMMANDS | {
            rf"\bRun {_CATALOG_COMMAND}": f"Use {catalog}",
            rf"\brun {_CATALOG_COMMAND}": f"use {catalog}",
            _CATALOG_COMMAND: catalog,
        }

    def text(self, advice: str) -> str:
        for pattern, words in self._changes.items():
            advice = re.sub(pattern, words, advice)
        return advice

    def event(self, event: Event) -> Event:
        """A job's session, which had no chat, gave its advice with flags."""
        match event:
            case Notice():
                return replace(event, text=self.text(event.text))
            case Shown() if _gives_advice(event):
                return replace(event, blocks=tuple(map(self._block, event.blocks)))
            case TurnEnded(error=str(error)):
                return replace(event, error=self.text(without_flags(error)))
            case ToolFinished(denial=Denial() as denial):
                return replace(event, denial=replace(denial, fix=without_flags(denial.fix)))
        return event

    def _block(self, block: Block) -> Block:
        """Code, diffs and tables hold other people's text, and stay as they are."""
        if isinstance(block, TextBlock) and not block.language:
            return replace(block, text=self.text(block.text))
        return block


def _gives_advice(shown: Shown) -> bool:
    """What other commands show may be a file's or a program's text."""
    name, *words = shown.command.split() or [""]
    is_report = name in ("/mcp", "/hooks", "/capabilities", "/schedule")
    is_log = not {"log", "logs"}.isdisjoint(words)
    return (is_report and not is_log) or (shown.failed and not name.startswith("!"))
