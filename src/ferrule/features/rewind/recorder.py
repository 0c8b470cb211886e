"""Records what each call does to files, going by the effects that it declares."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.config.places import Places
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.effects import Effect, RunCommand, RunProgram, WritePath, only_reads
from ferrule.contracts.errors import in_words
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.tools import Call
from ferrule.features.rewind.states import Copies, state_of
from ferrule.features.rewind.steps import FileHistory, RecordedChange
from ferrule.system.protected import real

if TYPE_CHECKING:
    from ferrule.features.rewind.snapshot import Snapshot

_UNWATCHED = "/undo and /rewind take back the file tools' changes here, but not those of commands"


def _snapshot_folder(places: Places) -> Path:
    return places.state / "snapshots" / places.project_key


def forget_snapshot(places: Places) -> None:
    import shutil

    shutil.rmtree(_snapshot_folder(places), ignore_errors=True)


class ChangeRecorder(Extension):
    """A session shares its recorder with its subagents, so that their changes are its own."""

    def __init__(self, session: SessionContext, config: Config, added: Sequence[Path]) -> None:
        self._session = session
        self._config = config
        self._history = FileHistory(session)
        self._copies = Copies(session.folder)
        self._running = 0
        self._turn = asyncio.Lock()
        self._is_too_large = False
        self._added = added
        self._snapshots: dict[Path, Snapshot] = {}

    def around_tool(self, call: Call) -> AbstractAsyncContextManager[None] | None:
        programs = [it for it in call.effects if isinstance(it, RunCommand | RunProgram)]
        if call.tool.gate and not all(map(only_reads, programs)):
            return self._watch_workspace(programs)
        paths = [real(effect.path) for effect in call.effects if isinstance(effect, WritePath)]
        return self._watch_paths(paths) if paths else None

    async def close(self) -> None:
        self._copies.prune()

    @asynccontextmanager
    async def _watch_paths(self, files: Sequence[Path]) -> AsyncIterator[None]:
        new_folders = [up for file in files for up in file.parents if not up.exists()]
        paths = [path for path in (*files, *new_folders) if ".git" not in path.parts]
        before = {path: state_of(path, self._copies.keep) for path in paths}
        try:
            yield
        finally:
            prefix = f"{self._session.workspace}/"
            self._history.add(
                [
                    RecordedChange.of(str(path).removeprefix(prefix), old, new)
                    for path, old in before.items()
                    if (new := state_of(path, self._copies.keep)) != old
                ]
            )

    def _begin(self, stop: threading.Event) -> None:
        from ferrule.features.rewind.snapshot import Snapshot

        for folder in (self._session.workspace, *self._added):
            if folder not in self._snapshots:
                places = self._config.moved_to(folder).places
                snapshot = Snapshot(_snapshot_folder(places), places, self._config.env)
                self._snapshots[folder] = snapshot
            self._snapshots[folder].begin(stop)

    def _changes(self) -> list[RecordedChange]:
        return [
            change
            if folder == self._session.workspace
            else RecordedChange.of(str(folder / change.path), change.before, change.after)
            for folder, snapshot in self._snapshots.items()
            for change in snapshot.changes(self._copies)
        ]

    def _end(self) -> None:
        for snapshot in self._snapshots.values():
            snapshot.end()

    @asynccontextmanager
    async def _watch_workspace(self, programs: Sequence[Effect]) -> AsyncIterator[None]:
        """Subagents' commands overlap. All that changes while any of them runs is recorded."""
        async with self._turn:
            is_watched = self._running > 0 or (
                not self._is_too_large and await self._look(first=True)
            )
            if is_watched:
                self._running += 1
        for program in programs:
            if isinstance(program, RunCommand) and program.contained and not is_watched:
                concern = "a rewind could not take it back, since there is no snapshot"
                again = replace(program, contained=False, concern=concern)
                await self._session.authorize([again], [TextBlock(program.command, "bash")])
        try:
            yield
        finally:
            if is_watched:
                async with self._turn:
                    self._running -= 1
                    await self._look(first=False)

    async def _look(self, *, first: bool) -> bool:
        from ferrule.features.rewind import scan

        began, stop, goes_on = time.monotonic(), threading.Event(), False
        try:
            if first:
                await asyncio.to_thread(self._begin, stop)
            else:
                self._history.add(await asyncio.to_thread(self._changes))
            goes_on = first or self._running > 0
        except scan.WorkspaceTooLarge:
            self._is_too_large = True
            if self._history.mark_commands_unwatched():
                limits = f"{scan.MOST_FILES:,} files or {scan.MOST_BYTES >> 30} GiB"
                self._session.notify(
                    f"{_UNWATCHED}: the workspace has over {limits} that git does not ignore."
                )
        except OSError as error:
            self._session.notify(f"{_UNWATCHED}: no snapshot was taken. {in_words(error)}")
        finally:
            stop.set()
            if not goes_on:
                await asyncio.to_thread(self._end)
        logging.getLogger(__name__).debug("snapshot in %.3f s", time.monotonic() - began)
        return goes_on
