"""`/rewind`, `/undo` and `/diff`."""

import asyncio
from collections.abc import Callable, Sequence

from ferrule.contracts.blocks import Block, DiffBlock, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import Extension, PastPrompt, SessionContext, SlashCommand
from ferrule.contracts.messages import Note
from ferrule.contracts.text import count, one_line
from ferrule.features.rewind.states import Copies
from ferrule.features.rewind.steps import FileHistory, Step

_REWIND = "[N] [chat|files|preview]"


class Rewind(Extension):
    def __init__(self, session: SessionContext, redact: Callable[[str], str]) -> None:
        self._session = session
        self._redact = redact
        self._history = FileHistory(session)
        self._copies = Copies(session.folder)

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("rewind", "Go back to before the Nth last prompt", self._rewind, _REWIND),
            SlashCommand(
                "undo", "Restore the files that the last N turns changed", self._undo, "[N]"
            ),
            SlashCommand("diff", "Show what this session has changed", self._diff),
        )

    async def _rewind(self, line: str) -> Sequence[Block]:
        number, part = _read(line, f"/rewind {_REWIND}", ("chat", "files", "preview"))
        if part == "preview":
            return await self._preview(self._since(number)[1])
        return await self._session.run_exclusive(lambda: self._go_back(number, part))

    def _since(self, number: int) -> tuple[PastPrompt, list[Step]]:
        """The Nth last prompt, and the file changes after it."""
        session = self._session
        if number > len(session.prompts):
            has = count(len(session.prompts), "prompt")
            raise FerruleError(f"There is nothing to rewind to: the conversation has {has}.")
        prompt = session.prompts[-number]
        return prompt, [step for step in self._history.steps() if step.id > prompt.after]

    async def _go_back(self, number: int, part: str) -> Sequence[Block]:
        session, (prompt, steps) = self._session, self._since(number)
        # Files go first: after a kill in between, the same command does the rest.
        report, left = (
            ("", [*self._history.by_path(steps)]) if part == "chat" else self._restore(steps)
        )
        if part == "files":
            return (TextBlock(self._tell(report) if report else "No file had changed since then."),)
        session.rewind(prompt)
        if left:
            names = one_line(", ".join(left), 2_000)
            session.note(Note(f"[These files changed after this point. Read them again: {names}]"))
        lines = (report, f"Rewound to before this prompt:\n{prompt.text}")
        return (TextBlock("\n".join(filter(None, lines))),)

    async def _undo(self, line: str) -> Sequence[Block]:
        number, _ = _read(line, "/undo [N]", ())

        async def undo() -> Sequence[Block]:
            steps = self._history.steps()
            turns = sorted({step.turn for step in steps})
            if not turns:
                raise FerruleError("There is nothing to undo: this session has changed no file.")
            if number > len(turns):
                raise FerruleError(
                    f"Only {count(len(turns), 'turn')} changed files. Nothing was undone."
                )
            report, _ = self._restore([step for step in steps if step.turn >= turns[-number]])
            return (TextBlock(self._tell(report) if report else "The files are as they were."),)

        return await self._session.run_exclusive(undo)

    async def _diff(self, _: str) -> Sequence[Block]:
        from ferrule.features.rewind.diff import diff_blocks

        chains = self._history.by_path(self._history.steps())
        blocks = await asyncio.to_thread(diff_blocks, chains, self._copies, self._redact)
        return blocks or (TextBlock("This session has changed no file."),)

    async def _preview(self, steps: Sequence[Step]) -> Sequence[Block]:
        from ferrule.features.rewind.diff import diff_blocks
        from ferrule.features.rewind.restore import plan

        chains = self._history.by_path(steps)
        found = await asyncio.to_thread(plan, chains, self._session.workspace, self._copies)
        moved = {name: chain for name, chain in chains.items() if name in found.moves}
        blocks = await asyncio.to_thread(diff_blocks, moved, self._copies, self._redact)
        diffs = [block for block in blocks if isinstance(block, DiffBlock)]
        report = found.report(done=False) or "No file changes."
        return (TextBlock(report + ("\nThis is taken back:" if diffs else "")), *diffs)

    def _restore(self, steps: Sequence[Step]) -> tuple[str, list[str]]:
        """The report, and the files that were kept. They can be tried again."""
        from ferrule.features.rewind.restore import carry_out, plan

        if not steps:
            return "", []
        workspace = self._session.workspace
        restoration = plan(self._history.by_path(steps), workspace, self._copies)
        carry_out(restoration, workspace, self._copies)
        self._history.mark_undone(steps, set(restoration.kept))
        return restoration.report(done=True), list(restoration.kept)

    def _tell(self, report: str) -> str:
        self._session.note(Note(f"[The user undid your file changes.]\n{report}"))
        return report


def _read(line: str, usage: str, parts: Sequence[str]) -> tuple[int, str]:
    """A number and one of `parts`, each if given, in any order."""
    words = line.lower().split()
    numbers = [int(word) for word in words if word.isdecimal() and len(word) < 10]
    named = [word for word in words if word in parts]
    if len(numbers) > 1 or len(named) > 1 or len(numbers) + len(named) < len(words) or 0 in numbers:
        raise FerruleError(f"{one_line(line)!r} does not fit {usage}, where N counts from 1.")
    return numbers[0] if numbers else 1, named[0] if named else ""
