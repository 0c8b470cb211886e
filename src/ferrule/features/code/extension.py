"""Offers `run_code` where it pays: to a model that is not tiny, and that has bulk work at hand."""

from collections.abc import Callable, Sequence

from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.effects import RunProgram
from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.text import count
from ferrule.contracts.tools import PreparedCall, Tool, parameters
from ferrule.system.spawner import Spawner

NAME = "run_code"
MOST_CODE_BYTES = 100_000

_DESCRIPTION = (
    "For bulk work only: run a short Python program that makes many tool calls in a loop, or "
    "filters large results. Each tool is an async function of the same name (- becomes _), with "
    "keyword arguments: `r = await read_file(path=p)`. It returns text, or data if the tool gives "
    "that, and raises if it fails. asyncio.gather, json and re work; files, the network and the "
    "clock do not. You see only what it prints and its last value."
)


class CodeCalls(Extension):
    def __init__(
        self, session: SessionContext, spawner: Spawner, redact: Callable[[str], str]
    ) -> None:
        self._redact = redact
        self._session = session
        self._spawner = spawner
        schema = parameters("code", code="string")
        self._tools = (
            Tool(NAME, _DESCRIPTION, schema, self._prepare, tier="full", advertised=False),
        )
        self._has_looked = False

    def tools(self) -> Sequence[Tool]:
        return () if self._session.model.tier == "tiny" else self._tools

    async def before_step(self) -> None:
        """A `lean` request carries it only beside a server's tools. A search finds it otherwise."""
        if not self._has_looked and self._session.model.tier == "lean":
            self._has_looked, tools = True, self._session.tools
            if any(it.label.startswith("mcp:") for it in tools.permitted().values()):
                tools.offer([NAME])

    def _prepare(self, arguments: Json) -> PreparedCall:
        from ferrule.features.code.program import Program

        code = arguments["code"]
        if len(code.encode(errors="replace")) > MOST_CODE_BYTES:
            raise ToolError(f"A program may have {MOST_CODE_BYTES:,} bytes.")
        program = Program(code, self._session, self._spawner, self._redact)
        # Each inner call is judged by itself. The interpreter counts only if nothing confines it.
        effects = () if self._spawner.confines() else (RunProgram(NAME),)
        title = count(len(code.strip().splitlines()), "line")
        preview = (TextBlock(code, "python"),)
        return PreparedCall(title, program.run, effects, preview, so_far=program.so_far)
