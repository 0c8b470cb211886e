"""Adds to a write's result the syntax error that it brought in, and the project's own check."""

import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.details import FileChange
from ferrule.contracts.effects import WritePath
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.tools import Call, Output
from ferrule.system.processes.capture import shortened
from ferrule.system.processes.environment import with_venv
from ferrule.system.spawner import Spawner

_MOST_PARSED = 4 << 20
_MOST_TOLD = 3_000
_SECONDS = 60


class Checks(Extension):
    def __init__(self, session: SessionContext, spawner: Spawner, command: str | None) -> None:
        self._session = session
        self._spawner = spawner
        self._command = command
        self._before: dict[str, tuple[Path, str]] = {}

    def around_tool(self, call: Call) -> AbstractAsyncContextManager[None] | None:
        match call.effects:
            case (WritePath(path),):
                return self._remember(call.id, path)
        return None

    async def after_tool(self, call: Call, output: Output) -> Output:
        if call.id not in self._before or not isinstance(output.details, FileChange):
            return output
        path, before = self._before[call.id]
        found = [it for it in (await self._syntax(path, before), await self._own(path)) if it]
        blocks = (*output.blocks, *map(TextBlock, found)) if output.blocks else ()
        return replace(output, text="\n".join([output.text, *found]), blocks=blocks)

    @asynccontextmanager
    async def _remember(self, call_id: str, path: Path) -> AsyncIterator[None]:
        self._before[call_id] = path, _text(path)
        try:
            yield
        finally:
            del self._before[call_id]

    async def _syntax(self, path: Path, before: str) -> str:
        from ferrule.features.checks.syntax import error_in, is_known

        suffix, after = path.suffix.lower(), _text(path)
        error = after and is_known(suffix) and await error_in(after, suffix, self._spawner)
        if not error or (before.strip() and await error_in(before, suffix, self._spawner)):
            return ""
        return f"[The file now has a syntax error: {shortened(error, _MOST_TOLD)}]"

    async def _own(self, path: Path) -> str:
        workspace = self._session.workspace
        if not self._command or self._session.spec.gate < 2 or not path.is_relative_to(workspace):
            return ""
        # The name goes in as an argument, so that nothing in it is read as shell.
        script = re.sub(r"""(["']?)\{file\}\1""", '"$1"', self._command)
        done = await self._spawner.run(
            ["/bin/sh", "-c", script, "sh", f"./{path.relative_to(workspace)}"],
            timeout=_SECONDS,
            limit=_MOST_TOLD,
            env=with_venv(self._spawner.env, workspace),
            merge_stderr=True,
        )
        if done.code == 0:
            return ""
        how = f"took over {_SECONDS} s" if done.code is None else f"ended with status {done.code}"
        return f"[The project's check, `{self._command}`, {how}:]\n{done.stdout.rstrip()}"


def _text(path: Path) -> str:
    with suppress(OSError, UnicodeDecodeError):
        if path.is_file() and path.stat().st_size <= _MOST_PARSED:
            return path.read_text("utf-8-sig")
    return ""
