"""`/rewind`, `/undo`, `/redo` and `/diff`."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.events import FilesChanged
from ferrule.contracts.extension import (
    Extension,
    PastPrompt,
    SessionContext,
    SlashCommand,
    prompts_by_id,
)
from ferrule.contracts.text import count, one_line
from ferrule.features.rewind.recorder import ChangeRecorder

if TYPE_CHECKING:
    from ferrule.features.rewind.going_back import GoingBack

_REWIND, _UNDO, _REDO = "[N] [chat|files|preview] [force]", "[N] [force]", "[force]"
_WORD = r"(?P<number>0*[1-9]\d{0,8})|(?P<id>#\d+-\d+)|(?P<part>chat|files|preview)|(?P<force>force)"


class _Words(Struct, frozen=True):
    number: int = 1
    id: str = ""
    part: str = ""
    force: str = ""


class Rewind(Extension):
    def __init__(
        self,
        session: SessionContext,
        recorder: ChangeRecorder,
        redact: Callable[[str], str],
        is_closed: Callable[[Path], bool],
    ) -> None:
        self._session = session
        self._recorder = recorder
        self._redact = redact
        self._is_closed = is_closed
        recorder.after_programs = self._show_changes

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("rewind", "Go back to before the Nth last prompt", self._rewind, _REWIND),
            SlashCommand(
                "undo", "Restore the files that the last N turns changed", self._undo, _UNDO
            ),
            SlashCommand("redo", "Take back the last undo or rewind", self._redo, _REDO),
            SlashCommand("diff", "Show what this session has changed", self._diff),
        )

    async def _rewind(self, line: str) -> Sequence[Block]:
        words = _read(line, f"/rewind {_REWIND}", ("number", "id", "part", "force"))
        if words.part == "preview":
            return await (await self._going_back()).preview(self._prompt(words))
        return await self._alone(
            lambda it: it.rewind(self._prompt(words), words.part, force=bool(words.force))
        )

    async def _undo(self, line: str) -> Sequence[Block]:
        words = _read(line, f"/undo {_UNDO}", ("number", "force"))
        return await self._alone(lambda it: it.undo(words.number, force=bool(words.force)))

    async def _redo(self, line: str) -> Sequence[Block]:
        words = _read(line, f"/redo {_REDO}", ("force",))
        return await self._alone(lambda it: it.redo(force=bool(words.force)))

    async def _diff(self, _: str) -> Sequence[Block]:
        return await (await self._going_back()).diff()

    async def _show_changes(self, mark: int) -> None:
        if not self._session.interactive:
            return
        with suppress(OSError):  # The recorder has said that the change is not on record.
            if blocks := await self._now().changes_after(mark):
                self._session.emit(FilesChanged(tuple(blocks)))

    def _prompt(self, words: _Words) -> PastPrompt:
        prompts = self._session.prompts
        if words.id:
            if found := prompts_by_id(prompts).get(words.id):
                return found
            raise Conflict(
                "The conversation has changed since you chose that prompt, so a rewind would not "
                "do what its preview showed. Nothing was rewound. Choose again."
            )
        if words.number > len(prompts):
            has = count(len(prompts), "prompt")
            raise FerruleError(f"There is nothing to rewind to: the conversation has {has}.")
        return prompts[-words.number]

    async def _going_back(self) -> "GoingBack":
        await self._recorder.tracker.catch_up()
        return self._now()

    def _now(self) -> "GoingBack":
        from ferrule.features.rewind.going_back import GoingBack

        return GoingBack(self._session, self._recorder.tracker, self._redact, self._is_closed)

    async def _alone(self, work: Callable[["GoingBack"], Awaitable[str]]) -> Sequence[Block]:
        async def run() -> Sequence[Block]:
            return (TextBlock(await work(await self._going_back())),)

        return await self._session.run_exclusive(run)


def _read(line: str, usage: str, allowed: Sequence[str]) -> _Words:
    """Each kind of word may come once, in any order."""
    found: dict[str, str] = {}
    for word in line.lower().split():
        kind = (match := re.fullmatch(_WORD, word)) and match.lastgroup
        if not kind or kind not in allowed or kind in found:
            counting = ", where N counts from 1" * ("N" in usage)
            raise FerruleError(f"{one_line(line)!r} does not fit {usage}{counting}.")
        found[kind] = word
    return _Words(int(found.pop("number", 1)), **found)
