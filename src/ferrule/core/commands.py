"""Slash commands: recognising one, finding it and running it."""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError, NotFound, in_words
from ferrule.contracts.events import Shown
from ferrule.contracts.extension import SlashCommand
from ferrule.contracts.operations import Command, Prompt
from ferrule.contracts.text import one_line

if TYPE_CHECKING:
    from ferrule.core.session import Session


def is_command(text: str) -> bool:
    """`/skills pdf` is one. `/etc/hosts is wrong` is a prompt."""
    return text.startswith("/") and re.match(r"/[^\s/]+(\s|$)", text) is not None


async def run_command(session: "Session", command: Command) -> Prompt | None:
    """Shows the command's output or error, or gives the prompt that it stands for."""
    blocks: tuple[Block, ...] = (TextBlock("Interrupted."),)
    failed, prompt = True, None
    try:
        found, rest = _find(session, command.text.strip())
        outcome = await found.run(rest)
        if isinstance(outcome, Prompt):
            prompt = replace(outcome, ref=command.ref)
        else:
            blocks, failed = tuple(outcome), False
    except (FerruleError, OSError) as error:
        blocks = (TextBlock(in_words(error)),)
    except Exception as error:
        blocks = (TextBlock(session.report_bug(error)),)
    finally:
        if prompt is None:
            session.emit(Shown(one_line(command.text, 200), blocks, failed, command.ref))
    return prompt


def _find(session: "Session", line: str) -> tuple[SlashCommand, str]:
    if line.startswith("!"):
        name, rest = "!", line[1:]
    else:
        name, rest, *_ = (*line.removeprefix("/").split(maxsplit=1), "", "")
    commands = session.commands()
    if found := next((command for command in commands if command.name == name), None):
        return found, rest.strip()
    import difflib

    close = difflib.get_close_matches(name[:100], [command.name for command in commands], n=1)
    hint = f"Did you mean /{close[0]}?" if close else "/help lists the commands."
    raise NotFound(f"There is no command or skill /{one_line(name)}. {hint}")
