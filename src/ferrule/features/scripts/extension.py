"""Offers each script in a `tools/` folder as a tool."""

import json
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from ferrule.config import Config
from ferrule.config.trust import Trust
from ferrule.contracts.advice import Fix
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.effects import RunProgram
from ferrule.contracts.errors import Denied, FerruleError, ToolError
from ferrule.contracts.extension import Extension, Finding, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.setup import LeftOut
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters
from ferrule.features.scripts.folder import GATES, Script, is_legal, read_script, script_files
from ferrule.features.scripts.run import run_script
from ferrule.system.spawner import Spawner


class _Folder(Struct, frozen=True):
    path: Path
    in_workspace: bool
    held: str
    """Why its scripts may not run."""
    stamps: tuple[tuple[str, int], ...]
    """Each file's name and time of change, so that two values differ once any file does."""


class ScriptTools(Extension):
    def __init__(
        self,
        session: SessionContext,
        config: Config,
        trust: Trust,
        spawner: Spawner,
        reserved: Callable[[], Collection[str]],
    ) -> None:
        self._session = session
        self._config = config
        self._trust = trust
        self._spawner = spawner
        self._reserved = reserved
        self._folders: list[_Folder] = []
        self._tools: Sequence[Tool] = ()
        self._scripts: list[Script] = []
        self._faults: list[str] = []
        self._unusable = ""

    def tools(self) -> Sequence[Tool]:
        folders = self._look()
        if folders != self._folders:
            self._folders, self._scripts, self._faults = folders, [], []
            self._tools = self._read(folders)
        return self._tools

    async def before_step(self) -> None:
        for fault in self._all_faults():
            self._session.notify(fault)

    def findings(self) -> Sequence[Finding]:
        # `doctor` itself lists what awaits trust.
        faults = [fault for fault in self._all_faults() if not fault.endswith(f"{Fix('trust')}.")]
        faults += filter(None, (script.schema_fault() for script in self._scripts))
        return [Finding("scripts", "warning", fault) for fault in faults]

    def unavailable(self) -> Sequence[LeftOut]:
        return [LeftOut(it.name, "script", it.held) for it in self._tools if it.held]

    def _all_faults(self) -> list[str]:
        self.tools()
        return [*self._faults, self._unusable] if self._unusable else self._faults

    def _look(self) -> list[_Folder]:
        places, folders = self._config.places, []
        self._unusable = ""
        try:
            if (own := places.user_file("tools")).is_dir():
                folders.append(_Folder(own, False, "", _stamps(own)))
            for shared in filter(Path.is_dir, reversed(places.project_files("tools"))):
                folders.append(_Folder(shared, True, self._held(shared), _stamps(shared)))
        except (FerruleError, OSError) as error:
            self._unusable = str(error)
        return folders

    def _held(self, folder: Path) -> str:
        item = self._trust.folder(folder)  # It also refuses links that leave the repository.
        if item is None or self._config.settings.script_tools:
            return ""
        state = self._trust.state(item)
        fault = "is not trusted yet" if state == "new" else "has changed since it was trusted"
        return "" if state == "trusted" else f"{item.name} {fault}. Review it with {Fix('trust')}."

    def _read(self, folders: Sequence[_Folder]) -> Sequence[Tool]:
        owners = dict.fromkeys(self._reserved(), "a built-in tool")
        tools = []
        for folder in folders:
            files = script_files(folder.path)
            if folder.held and files:
                names = ", ".join(path.stem for path in files)
                self._faults.append(f"Script tools are held ({names}): {folder.held}")
            for path in files:
                if path.stem in owners:
                    clash = f"its name is taken by {owners[path.stem]}. Rename it."
                    self._faults.append(f"The script tool {path} is skipped: {clash}")
                elif tool := self._tool(path, folder):
                    owners[path.stem] = str(path)
                    tools.append(tool)
        return tools

    def _tool(self, path: Path, folder: _Folder) -> Tool | None:
        if folder.held:
            # Nothing that an untrusted folder says about a tool is read.
            held = partial(_refuse, folder.held)
            tool = Tool(path.stem, "", parameters(), held, held=folder.held)
            return tool if is_legal(path.stem) else None
        script = read_script(path, self._faults.append)
        if script is None:
            return None
        self._scripts.append(script)
        prepare = partial(self._prepare, script, folder)
        gate = GATES[script.kind]
        return Tool(
            script.name,
            script.description,
            script.schema,
            prepare,
            gate,
            "if_room",
            group="scripts",
        )

    def _prepare(self, script: Script, folder: _Folder, arguments: Json) -> PreparedCall:
        async def run() -> Output:
            # An earlier call of the same reply, or the wait for an answer, may have changed it.
            if folder.in_workspace and (held := self._held(folder.path)):
                raise Denied(held, "ferrule trust")
            if fault := script.schema_fault():
                self._session.notify(fault)
                raise ToolError(fault)
            notify = self._session.notify
            async with self._spawner.sandbox.watch(lambda it: notify(f"{script.name} {it}")):
                return await run_script(script, arguments, self._spawner)

        text = json.dumps(arguments, ensure_ascii=False)
        effect = RunProgram(f"tool:{script.name}", asks=script.kind == "shell")
        preview = (TextBlock(str(script.path)), TextBlock(text, "json"))
        return PreparedCall(text, run, (effect,), preview, parallel=script.kind == "read")


def _refuse(reason: str, arguments: Json) -> PreparedCall:
    raise Denied(reason, "ferrule trust")


def _stamps(folder: Path) -> tuple[tuple[str, int], ...]:
    stamps = []
    for entry in os.scandir(folder):
        with suppress(OSError):
            stamps.append((entry.name, entry.stat().st_ctime_ns))
    return tuple(sorted(stamps))
