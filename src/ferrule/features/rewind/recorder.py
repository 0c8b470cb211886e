"""Records what each call and each background job does to files."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.config.places import Places
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.effects import (
    CallServer,
    Effect,
    RunCommand,
    RunProgram,
    WritePath,
    only_reads,
)
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.operations import Prompt
from ferrule.contracts.recording import StopJob
from ferrule.contracts.tools import Call
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.features.rewind.tracker import Tracker


def forget_snapshot(places: Places) -> None:
    from ferrule.features.rewind.layout import Shelf

    Shelf(places.state).forget(str(places.workspace))


class ChangeRecorder(Extension):
    """A session shares its recorder with its subagents, so that their changes are its own."""

    def __init__(self, session: SessionContext, spawner: Spawner, redactor: Redactor) -> None:
        self._redactor = redactor
        self.after_programs: Callable[[int], Awaitable[None]] | None = None
        """Called once a command or a server has changed files, with the `mark` from before it."""
        self._session = session
        self._spawner = spawner

    @cached_property
    def tracker(self) -> "Tracker":
        from ferrule.features.rewind.tracker import Tracker

        return Tracker(self._session, self._spawner, self._redactor)

    async def on_input(self, prompt: Prompt) -> None:
        """What a killed run or a job has changed so far belongs before this prompt."""
        if "tracker" in vars(self) or self._session.turns > 1:
            with suppress(OSError):
                await self.tracker.catch_up()

    def around_tool(self, call: Call) -> AbstractAsyncContextManager[None] | None:
        kinds = RunCommand | RunProgram | CallServer
        programs = [it for it in call.effects if isinstance(it, kinds)]
        may_write = call.tool.gate or any(
            isinstance(it, CallServer) and it.writes for it in programs
        )
        if may_write and not all(map(only_reads, programs)):
            return self._around_programs(call.effects)
        paths = [effect.path for effect in call.effects if isinstance(effect, WritePath)]
        return self.tracker.files(paths) if paths else None

    def unrestorable(self) -> tuple[Path, ...]:
        return self.tracker.unrestorable()

    def mark(self) -> int:
        return self._session.last_event_id

    async def take_back_losses(self, mark: int) -> list[str]:
        from ferrule.features.rewind.going_back import GoingBack

        going_back = GoingBack(self._session, self.tracker, str, lambda _: True)
        return await going_back.take_back_losses(mark)

    def job(
        self, effect: RunCommand, name: str, stop: StopJob
    ) -> AbstractAsyncContextManager[None]:
        return self.tracker.job(effect, name, stop)

    async def close(self) -> None:
        if "tracker" in vars(self):
            await self.tracker.close()

    @asynccontextmanager
    async def _around_programs(self, effects: Sequence[Effect]) -> AsyncIterator[None]:
        async with self.tracker.folders(effects) as fault:
            mark = self.mark()
            for effect in effects:
                if fault and isinstance(effect, RunCommand) and effect.contained:
                    concern = f"it cannot be undone, since there is no snapshot: {fault}"
                    again = replace(effect, contained=False, concern=concern)
                    await self._session.authorize([again], [TextBlock(effect.command, "bash")])
            yield
        if self.after_programs and any(it.id > mark for it in self.tracker.history.steps()[-1:]):
            await self.after_programs(mark)
