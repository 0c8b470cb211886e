"""Chooses what an undo, a rewind or a redo takes back, does it, and words the report."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ferrule.contracts.blocks import Block, DiffBlock, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import PastPrompt, SessionContext
from ferrule.contracts.messages import Note
from ferrule.contracts.text import count, one_line
from ferrule.features.rewind.diff import diff_blocks
from ferrule.features.rewind.git_state import GitState, place_of
from ferrule.features.rewind.plan import Planner, Restoration
from ferrule.features.rewind.restore import Restorer
from ferrule.features.rewind.states import digest_of, links_of, status_of
from ferrule.features.rewind.steps import Chains, RecordedChange, Step, changes_of
from ferrule.features.rewind.tracker import Tracker

_FILES_AT_A_GLANCE, _DIFF_AT_A_GLANCE = 5, 8_000
_REDO = "/redo takes this back, with any edit of your own that went with it."
_OTHER_BRANCH = "If you have switched branches, switch back and /undo again."
_WAY_ON = "Unless that changes, the next /undo goes on to the turn before."


class GoingBack:
    """For one command. Make it after `Tracker.catch_up`."""

    def __init__(
        self,
        session: SessionContext,
        tracker: Tracker,
        redact: Callable[[str], str],
        is_closed: Callable[[Path], bool],
    ) -> None:
        self._session = session
        self._tracker = tracker
        self._history = tracker.history.catch_up()
        self._redact = redact
        self._is_closed = is_closed
        self._git = GitState(session.workspace, tracker.git, tracker.copies)
        self._planner = Planner(session.workspace, tracker.copies, self._git)

    async def diff(self) -> Sequence[Block]:
        chains = self._history.chains(changes_of(self._history.steps()))
        blocks = await asyncio.to_thread(lambda: self._blocks(self._git.relevant(chains)))
        if not blocks:
            return [TextBlock(f"{self._no_change('This session has changed no file')}.")]
        return [*blocks, *map(TextBlock, filter(None, [self._unseen()]))]

    async def changes_after(self, mark: int) -> list[Block]:
        """The diffs of the files that have changed since an event. Git's own are left out."""
        steps = (it for it in self._history.steps() if it.id > mark)
        chains = self._history.chains(it for it in changes_of(steps) if not place_of(it.path))
        first = dict(list(chains.items())[:_FILES_AT_A_GLANCE])
        blocks = [
            TextBlock(f"{it.path}: changed. /diff shows how.")
            if isinstance(it, DiffBlock) and len(it.diff) > _DIFF_AT_A_GLANCE
            else it
            for it in await asyncio.to_thread(self._blocks, first)
        ]
        if rest := len(chains) - len(first):
            blocks.append(TextBlock(f"And {count(rest, 'more file')}. /diff shows them."))
        return blocks

    async def preview(self, prompt: PastPrompt) -> Sequence[Block]:
        chains = self._history.chains(changes_of(self._since(prompt)))
        found = await asyncio.to_thread(self._planner.plan, chains)
        moved = {name: chain for name, chain in chains.items() if name in found.moves}
        blocks = await asyncio.to_thread(self._blocks, moved)
        diffs = [block for block in blocks if isinstance(block, DiffBlock)]
        jobs = [f"Stops {it.name}." for it in self._tracker.jobs if it.after > prompt.after]
        report = found.report(done=False) or f"{self._no_change('No file changes')}."
        return (TextBlock(_lines(*jobs, report, "This is taken back:" * bool(diffs))), *diffs)

    async def rewind(self, prompt: PastPrompt, part: str, *, force: bool) -> str:
        """Files go first: after a kill in between, the same command does the rest."""
        session, stopped = self._session, []
        for job in [it for it in self._tracker.jobs if it.after > prompt.after]:
            await job.stop()
            stopped.append(f"Stopped {job.name}.")
        steps = self._since(prompt)
        found = Restoration() if part == "chat" else await self._take_back(steps, force)
        report = _lines(*stopped, self._report(found, "/rewind"))
        if part == "files":
            report = report and self._tell(_lines(report, _REDO * bool(found.moves)))
            return report or f"{self._no_change('No file had changed since then')}."
        session.rewind(prompt)
        self._history.mark_rewound(with_files=bool(found.moves))
        left = self._history.chains(changes_of(steps)) if part == "chat" else found.kept
        if names := one_line(", ".join(it for it in left if not place_of(it)), 2_000):
            session.note(Note(f"[These files changed after this point. Read them again: {names}]"))
        return _lines(report, _REDO, f"Rewound to before this prompt:\n{prompt.text}")

    async def undo(self, number: int, *, force: bool) -> str:
        return await self._undo(self._history.steps(), number, force)

    async def _undo(self, steps: Sequence[Step], number: int, force: bool) -> str:
        turns = await asyncio.to_thread(self._undoable_turns, steps, number, force)
        if not turns:
            raise FerruleError(await self._why_nothing(steps))
        if len(turns) < number:
            raise FerruleError(
                f"Only {count(len(turns), 'turn')} changed files. Nothing was undone."
            )
        earlier = [it for it in steps if it.turn < turns[-1]]
        steps = [it for it in steps if it.turn >= turns[-1]]
        is_retry = all(it.id in self._history.tried for it in steps if it.turn in turns)
        found = await self._take_back(steps, force)
        # Some faults show only in the attempt. Such a turn must not bar those before it for good.
        if is_retry and not found.moves:
            before = await asyncio.to_thread(self._undoable_turns, earlier, 1, force)
            if before:
                return await self._undo(earlier, 1, force)
        report = self._report(found, "/undo")
        if not found.moves:
            return _lines(
                "Nothing was restored.", report, _OTHER_BRANCH * bool(found.already), _WAY_ON
            )
        return self._tell(_lines(report, _REDO * (force or not all(it.is_exact for it in steps))))

    async def redo(self, *, force: bool) -> str:
        history, session = self._history, self._session
        place, chains, found = await asyncio.to_thread(self._redoable, force)
        reversal = history.reversals[place]
        overwritten = [
            _as_made(move)
            for name, move in found.moves.items()
            if force and move.after != chains[name][-1].after
        ]
        history.add(Step(0, session.turns, tuple(overwritten)))
        await asyncio.to_thread(self._carry_out, found)
        chat = ""
        if reversal.chat == session.turns:
            session.redo_rewind()
            chat = "The conversation is back as it was before the rewind."
        elif reversal.chat is not None:
            chat = "The conversation has gone on since the rewind, so it stays as it is."
        history.mark_redone(place, found.kept, spent=[it.quoted for it in overwritten])
        found.already.clear()
        report = self._report(found, "/redo")
        if found.moves:
            session.note(Note(f"[The user brought undone file changes back.]\n{report}"))
        return _lines(report, chat) or "The files were already as they had been."

    async def take_back_losses(self, after: int) -> list[str]:
        """A content is not lost if it was moved, or only has more around it now."""
        steps, read = (
            [it for it in self._history.steps() if it.id > after],
            self._tracker.copies.read,
        )
        changes = [it for it in changes_of(steps) if digest_of(it.before) and not place_of(it.path)]
        present = {digest_of(it.after) for it in changes_of(steps)}
        lost = [
            it.path
            for it in changes
            if (old := digest_of(it.before)) not in present
            and (read(old) or b"") not in (read(digest_of(it.after)) or b"")
        ]
        if lost:
            await self._take_back(steps, force=False)
        return lost

    def _redoable(self, force: bool) -> tuple[int, Chains, Restoration]:
        """The newest reversal that is still of use, by its place, and what a redo comes to."""
        for place, reversal in reversed(list(enumerate(self._history.reversals))):
            chains = self._history.chains(map(_as_made, reversal.moves))
            found = self._planner.plan(chains, force=force)
            if found.moves or not reversal.is_tried:
                return place, chains, found
        raise FerruleError("There is nothing to redo.")

    def _since(self, prompt: PastPrompt) -> list[Step]:
        return [step for step in self._history.steps() if step.id > prompt.after]

    def _undoable_turns(self, steps: Sequence[Step], most: int, force: bool) -> list[int]:
        """Newest first. A turn whose files had to be kept counts again only once some can go."""
        turns: list[int] = []
        for turn in sorted({step.turn for step in steps}, reverse=True):
            own = [step for step in steps if step.turn == turn]
            fresh = (it for it in own if it.id not in self._history.tried)
            if any(it.before != it.after and not place_of(it.path) for it in changes_of(fresh)):
                turns.append(turn)
            else:
                found = self._planner.plan(self._history.chains(changes_of(own)), force=force)
                is_fresh = any(it.id not in self._history.tried for it in own)
                turns += [turn] * bool(found.moves or (is_fresh and (found.kept or found.already)))
            if len(turns) == most:
                break
        return turns

    async def _why_nothing(self, steps: Sequence[Step]) -> str:
        found = await asyncio.to_thread(self._planner.plan, self._history.chains(changes_of(steps)))
        if left := self._report(replace(found, moves={}), "/undo"):
            return f"There is nothing more that can be undone.\n{left}"
        return f"There is nothing to undo: {self._no_change('this session has changed no file')}."

    async def _take_back(self, steps: Sequence[Step], force: bool) -> Restoration:
        """What is kept stays on record, so that it can be tried again."""
        history = self._history.catch_up()
        chains = history.chains(changes_of(steps))
        found = await asyncio.to_thread(self._planner.plan, chains, force=force)
        killed = [it for it in history.reversals[-1:] if not it.is_finished]
        done = {move.path for reversal in killed for move in reversal.moves}
        found.already = [name for name in found.already if name not in done]
        if found.moves:
            history.begin_undoing(
                replace(move, links=self._links(name) if move.after else "")
                for name, move in found.moves.items()
            )
            await asyncio.to_thread(self._carry_out, found)
        if steps:
            left = {*found.kept, *found.already}
            repositories = {place[0] for it in left if (place := place_of(it))}
            left |= {
                it for it in chains if repositories and (place_of(it) or "?")[0] in repositories
            }
            history.mark_undone(steps, left - found.moves.keys())
        return found

    def _links(self, name: str) -> str:
        return links_of(status_of(self._planner.path(name)))

    def _carry_out(self, found: Restoration) -> None:
        Restorer(found, self._planner.path, self._tracker.copies, self._git).run()
        self._tracker.claim(map(_as_made, found.moves.values()))

    def _report(self, found: Restoration, command: str) -> str:
        can_force = not found.forceable.isdisjoint(found.kept)
        again = "/undo" if command == "/rewind" else command
        jobs = (f"{it.name} is still running, and may change files." for it in self._tracker.jobs)
        return _lines(
            found.report(done=True),
            f"{again} force takes back what was kept too, and keeps a copy of it." * can_force,
            *(it[0].upper() + it[1:] for it in jobs),
        )

    def _blocks(self, chains: Chains) -> list[Block]:
        return diff_blocks(
            chains,
            self._tracker.copies,
            self._redact,
            lambda name: self._is_closed(Path(self._planner.path(name))),
        )

    def _unseen(self) -> str:
        names = one_line(", ".join(self._history.unseen), 300)
        return names and f"What commands and servers did in {names} is not recorded."

    def _no_change(self, sure: str) -> str:
        """`sure` is only said where it is known."""
        unseen = self._unseen().removesuffix(".")
        unsure = "No change to a file is on record"
        return f"{unsure if sure[0].isupper() else unsure.lower()}. {unseen}" if unseen else sure

    def _tell(self, report: str) -> str:
        told = report.replace(_REDO, "").strip()
        self._session.note(Note(f"[The user undid your file changes.]\n{told}"))
        return report


def _as_made(move: RecordedChange) -> RecordedChange:
    """A move of an undo, as a change that can be taken back in its turn."""
    return RecordedChange(move.quoted, move.after, move.before, move.links)


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
