"""The tools `harness_list` and `harness_run`."""

import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ferrule.config import Config
from ferrule.config.files import read_text
from ferrule.config.trust import Trust
from ferrule.contracts.advice import Fix
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.effects import RunProgram
from ferrule.contracts.errors import FerruleError, ToolError
from ferrule.contracts.extension import Extension, Finding, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.features.harness.engines import Engine

_FILE = "harnesses.json"


class Harnesses(Extension):
    def __init__(
        self,
        session: SessionContext,
        config: Config,
        trust: Trust,
        spawner: Spawner,
        redactor: Redactor,
    ) -> None:
        self._session = session
        self._places = config.places
        self._trust = trust
        self._spawner = spawner
        self._redactor = redactor
        self._tools = (
            Tool(
                "harness_list",
                "List the other coding agents (harness engines) and whether each is installed.",
                parameters(),
                lambda arguments: PreparedCall("engines", self._list, parallel=True),
                gate=2,
                group="harnesses",
            ),
            Tool(
                "harness_run",
                "Delegate a task to another coding agent: claude (Claude Code), codex, gemini, "
                "opencode, aider, crush, pi, goose or a configured engine. It can edit the "
                "workspace and sees only the prompt.",
                parameters(
                    "engine", "prompt", engine="string", prompt="string", timeout_sec="number"
                ),
                self._prepare,
                gate=2,
                group="harnesses",
            ),
        )

    def tools(self) -> Sequence[Tool]:
        return self._tools

    async def start(self) -> None:
        for finding in self.findings():
            self._session.notify(finding.text)

    def findings(self) -> Sequence[Finding]:
        faults: list[str] = []
        if self._places.user_file(_FILE).exists() or self._places.project_files(_FILE):
            self._engines(faults.append)
        return [Finding("harnesses", "warning", fault) for fault in faults]

    def _engines(self, warn: Callable[[str], None]) -> "dict[str, Engine]":
        from ferrule.features.harness.engines import PRESETS, overlay

        engines = dict(PRESETS)
        try:
            if (own := self._places.user_file(_FILE)).exists():
                overlay(engines, read_text(own), own, warn)
        except FerruleError as error:
            engines.clear()
            warn(str(error))
        try:
            for item, text in filter(
                None, map(self._trust.file, self._places.project_files(_FILE))
            ):
                if (state := self._trust.state(item)) == "trusted":
                    overlay(engines, text, self._places.workspace / item.name, warn)
                else:
                    warn(f"{item.name} is {state}, and held. Review it with {Fix('trust')}.")
        except FerruleError as error:
            warn(str(error))
        return engines

    async def _list(self) -> Output:
        from ferrule.features.harness.run import locate

        faults: list[str] = []
        lines = [
            f"{name}: {'installed' if locate(engine, self._spawner) else 'not installed'}"
            for name, engine in self._engines(faults.append).items()
        ]
        return Output("\n".join([*lines, *faults]))

    def _engine(self, name: str) -> "Engine":
        faults: list[str] = []
        engines = self._engines(faults.append)
        for fault in faults:
            self._session.notify(fault)
        if name not in engines:
            known = f"There is no engine {name!r}. There are: {', '.join(engines)}."
            raise ToolError("\n".join([known, *faults]))
        return engines[name]

    def _prepare(self, arguments: Json) -> PreparedCall:
        from ferrule.features.harness.engines import MOST_SECONDS
        from ferrule.features.harness.run import arguments_of, locate, result_of, run_engine

        name, prompt = arguments["engine"], arguments["prompt"]
        engine = self._engine(name)
        seconds = arguments.get("timeout_sec") or engine.timeout_sec
        if not 0 < seconds <= MOST_SECONDS:
            raise ToolError(f"timeout_sec is in seconds, and at most {MOST_SECONDS:,}.")
        if not prompt.strip():
            raise ToolError("The prompt is empty.")
        if (program := locate(engine, self._spawner)) is None:
            raise ToolError(f"{name} is not installed: the program {engine.bin} was not found.")
        argv = [program, *arguments_of(engine, prompt, self._session.workspace)]

        async def run() -> Output:
            if self._engine(name) != engine:
                raise ToolError(f"The engine {name} changed before it could run.")
            notify = self._session.notify
            async with self._spawner.sandbox.watch(lambda it: notify(f"The engine {name} {it}")):
                finished = await run_engine(engine, argv, prompt, seconds, self._spawner)
            return result_of(engine, finished, seconds, self._spawner, self._redactor)

        preview = (TextBlock(shlex.join([program, *engine.argv]), "bash"), TextBlock(prompt))
        return PreparedCall(f"{name}: {prompt}", run, (RunProgram(f"harness:{name}"),), preview)
