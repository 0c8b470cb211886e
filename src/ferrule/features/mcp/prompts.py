"""A server's approved prompts, as slash commands."""

import shlex
from collections.abc import Iterator
from functools import partial

from ferrule.contracts.effects import CallServer
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import SessionContext, SlashCommand
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import PreparedCall, Tool
from ferrule.features.mcp.server import McpServer
from ferrule.mcpclient import OfferedItem, PromptDefinition, wire_name


def prompt_commands(server: McpServer, session: SessionContext) -> Iterator[SlashCommand]:
    for prompt in server.usable.prompts.values():
        name = "_".join(f"mcp:{server.name}:{prompt.name}".replace("/", " ").split())
        run = partial(_run, session, server, prompt)
        yield SlashCommand(name, one_line(prompt.description), run, _usage(prompt))


def prompt_tool(server: McpServer, prompt: PromptDefinition) -> Tool:
    """Fetching the prompt as a call, so that rules and hooks see it. No model is offered this."""

    def prepare(arguments: Json) -> PreparedCall:
        item = OfferedItem("prompt", prompt.name)
        run = partial(server.use, item, lambda it: it.prompt(prompt.name, arguments))
        return PreparedCall(prompt.name, run, (CallServer(server.name, prompt.name),))

    name, label = wire_name(server.name, prompt.name), f"mcp:{server.name}:{prompt.name}"
    return Tool(name, prompt.description, {}, prepare, label=label)


def _usage(prompt: PromptDefinition) -> str:
    return " ".join(
        it["name"].upper() if it.get("required") else f"[{it['name'].upper()}]"
        for it in prompt.arguments
    )


async def _run(
    session: SessionContext, server: McpServer, prompt: PromptDefinition, line: str
) -> Prompt:
    output = await session.call_tool(
        prompt_tool(server, prompt), dict(_arguments(prompt, line)), whole=True
    )
    if output.is_error:
        raise FerruleError(output.denied[0].explain() if output.denied else output.text)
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
