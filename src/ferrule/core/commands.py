"""Slash commands: finding one and running it."""

from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.errors import FerruleError, NotFound, in_words
from ferrule.contracts.extension import CommandOutcome, Extension, SlashCommand
from ferrule.contracts.operations import Command, Prompt
from ferrule.contracts.text import one_line
from ferrule.core.context import LiveContext


class _NoCommand(FerruleError):
    """The line fits no command, so it may have been meant as a prompt."""


def commands_of(extensions: Sequence[Extension]) -> list[SlashCommand]:
    commands = [command for extension in extensions for command in extension.commands()]
    taken = {command.name for command in commands if not command.gives_way}
    return [it for it in commands if not (it.gives_way and it.name in taken)]


async def run_command(context: LiveContext, command: Command) -> None:
    """Ends in `Shown`, or in the prompt that the command stands for."""
    log, line = context.log, command.text.strip()
    shown, began = ev.Shown(one_line(line, 200), (), ref=command.ref), log.last_id
    failure = "Interrupted."
    try:
        outcome = await _run(commands_of(context.extensions), line)
        if isinstance(outcome, Prompt):
            context.send(replace(outcome, ref=command.ref, typed=line))
        elif isinstance(outcome, ev.Leave):
            log.emit(outcome)
            # A session that the user leaves, or has forked, stays as it was.
            log.announce(replace(shown, blocks=(TextBlock(outcome.text),) if outcome.text else ()))
        else:
            news = (it for it in log.past() if it.id > began)
            if any(isinstance(it, ev.Configured | ev.Noted | ev.Recorded) for it in news):
                log.flush()
            log.emit(replace(shown, blocks=tuple(outcome)))
        failure = ""
    except _NoCommand as error:
        failure = str(error)
        if context.interactive and len(line.split(maxsplit=1)) > 1:
            failure += " To send it as a message, put a space before it."
            log.announce(ev.Withdrawn("", line))
    except (FerruleError, OSError) as error:
        failure = in_words(error)
    except Exception as error:
        failure = context.report_bug(error)
    finally:
        if failure:
            log.emit(replace(shown, blocks=(TextBlock(failure),), failed=True))


async def _run(commands: Sequence[SlashCommand], line: str) -> CommandOutcome:
    if line.startswith("!"):
        name, rest = "!", line[1:]
    else:
        name, rest, *_ = (*line.removeprefix("/").split(maxsplit=1), "", "")
    found = next((command for command in commands if command.name == name), None)
    longer = [command for command in commands if command.name.endswith(f":{name}")]
    if found is None and len(names := dict.fromkeys(f"/{it.name}" for it in longer)) > 1:
        raise NotFound(f"/{name} could be {' or '.join(names)}. Give the whole name.")
    if (found := found or next(iter(longer), None)) is None:
        import difflib

        close = difflib.get_close_matches(name[:100], [command.name for command in commands], n=1)
        hint = f"Did you mean /{close[0]}?" if close else "/help lists the commands."
        raise _NoCommand(f"There is no command or skill /{one_line(name)}. {hint}")
    usage = f"/{found.name} {found.usage}".strip()
    if found.listed and name != "!" and rest.strip() in ("--help", "-h"):
        return (TextBlock(f"{usage}: {found.help}"),)
    if found.listed and rest.strip() and not found.usage:
        raise _NoCommand(f"{usage} takes no further words, so {one_line(rest)!r} was not run.")
    return await found.run(rest.strip())
