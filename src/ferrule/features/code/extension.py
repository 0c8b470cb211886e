"""Offers `run_code` where it pays: to a model that is not tiny, and that has bulk work at hand."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.effects import RunProgram
from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.text import count
from ferrule.contracts.tools import PreparedCall, Tool, parameters
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.features.code.calls import Callee

NAME = "run_code"
MOST_CODE_BYTES = 100_000

_DESCRIPTION = (
    "For bulk work only: run a short Python program that makes many tool calls in a loop, or "
    "filters large results. Each tool is an async function of the same name (- becomes _), with "
    "keyword arguments: `r = await some_tool(id=1)`. It returns text, or data if the tool gives "
    "that, and raises if it fails. asyncio.gather, json and re work; files, the network and the "
    "clock do not. You see only what it prints and its last value."
)


def code_tool(
    session: SessionContext,
    spawner: Spawner,
    redact: Callable[[str], str],
    callees: Callable[[], Mapping[str, "Callee"]],
) -> Tool:
    """`callees` gives the tools that a program may call, by name."""

    def prepare(arguments: Json) -> PreparedCall:
        from ferrule.features.code.program import Program

        code = arguments["code"]
        if len(code.encode(errors="replace")) > MOST_CODE_BYTES:
            raise ToolError(f"A program may have {MOST_CODE_BYTES:,} bytes.")
        program = Program(code, callees(), session, spawner, redact)
        # Each inner call is judged by itself. The interpreter counts only if nothing confines it.
        effects = () if spawner.confines() else (RunProgram(NAME),)
        title, preview = count(len(code.strip().splitlines()), "line"), TextBlock(code, "python")
        return PreparedCall(title, program.run, effects, (preview,), so_far=program.so_far)

    schema = parameters("code", code="string")
    return Tool(NAME, _DESCRIPTION, schema, prepare, tier="full", advertised=False)


class CodeCalls(Extension):
    def __init__(
        self, session: SessionContext, spawner: Spawner, redact: Callable[[str], str]
    ) -> None:
        self._session = session
        self._tools = (code_tool(session, spawner, redact, self._callees),)
        self._has_looked = False

    def tools(self) -> Sequence[Tool]:
        return () if self._session.model.tier == "tiny" else self._tools

    async def before_step(self) -> None:
        """A `lean` request carries it only beside a server's tools. A search finds it otherwise."""
        if not self._has_looked and self._session.model.tier == "lean":
            self._has_looked, tools = True, self._session.tools
            if any(it.label.startswith("mcp:") for it in tools.permitted().values()):
                tools.offer([NAME])

    def _callees(self) -> Mapping[str, "Callee"]:
        """Also those that may not run now, so that calling one tells why."""
        from ferrule.features.code.calls import Callee

        call = partial(self._session.call_tool, caller="code", whole=True)
        tools = (it for it in self._session.tools.known() if it.name != NAME)
        return {it.name: Callee(it, partial(call, it.name)) for it in tools}
