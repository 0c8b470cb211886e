"""A server's approved prompts, as slash commands."""

import shlex
from collections.abc import Iterator
from functools import partial

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import SlashCommand
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.features.mcp.server import McpServer
from ferrule.mcpclient import OfferedItem, PromptDefinition


def prompt_commands(server: McpServer) -> Iterator[SlashCommand]:
    for prompt in server.usable.prompts.values():
        name = "_".join(f"mcp:{server.name}:{prompt.name}".replace("/", " ").split())
        run = partial(_run, server, prompt)
        yield SlashCommand(name, one_line(prompt.description), run, _usage(prompt))


def _usage(prompt: PromptDefinition) -> str:
    return " ".join(
        it["name"].upper() if it.get("required") else f"[{it['name'].upper()}]"
        for it in prompt.arguments
    )


async def _run(server: McpServer, prompt: PromptDefinition, line: str) -> Prompt:
    arguments = _arguments(prompt, line)
    output = await server.use(
        OfferedItem("prompt", prompt.name), lambda it: it.prompt(prompt.name, arguments)
    )
    if not output.text.strip():
        raise FerruleError(f"MCP server {server.name} gave an empty prompt.")
    return Prompt(output.text, images=output.images)


def _arguments(prompt: PromptDefinition, line: str) -> dict[str, str]:
    """Words go by `name=value` or in order, and the last argument takes what is left over."""
    names = [argument["name"] for argument in prompt.arguments]
    try:
        words = shlex.split(line)
    except ValueError:  # An apostrophe, most likely.
        words = line.split()
    given, loose = {}, []
    for word in words:
        name, equals, value = word.partition("=")
        if equals and name in names:
            given[name] = value
        else:
            loose.append(word)
    free = [name for name in names if name not in given]
    if loose and not free:
        raise FerruleError(f"Too many arguments. This prompt takes: {_usage(prompt) or 'none'}.")
    if len(loose) > len(free):
        loose[len(free) - 1 :] = [" ".join(loose[len(free) - 1 :])]
    given.update(zip(free, loose, strict=False))
    if any(it.get("required") and it["name"] not in given for it in prompt.arguments):
        raise FerruleError(f"This prompt needs arguments: {_usage(prompt)}.")
    return given
