"""`/undo`. Earlier content is kept beside the journal, which records where."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.events import Recorded
from ferrule.contracts.extension import Extension, SessionContext, SlashCommand
from ferrule.contracts.messages import Json, Note
from ferrule.system.files import write_atomic

_FEATURE = "undo"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Undo(Extension):
    def __init__(self, session: SessionContext) -> None:
        self._session = session
        # Outside the scratch folder, which the model may read: these copies are not redacted.
        self._copies = session.scratch.with_name("undo")

    def commands(self) -> Sequence[SlashCommand]:
        return (SlashCommand("undo", "Restore the files that the last turn changed", self._undo),)

    def save(self, content: bytes | None) -> str | None:
        """Keeps what a file held before a change, and gives its name for `record`."""
        if content is None:
            return None
        name = _digest(content)
        if not (self._copies / name).exists():
            write_atomic(self._copies / name, content, private=True)
        return name

    def record(self, path: Path, before: str | None, after: bytes) -> None:
        if ".git" not in path.parts:
            change = {"path": str(path), "before": before, "after": _digest(after)}
            self._session.emit(Recorded(_FEATURE, {"turn": self._session.turns, **change}))

    async def _undo(self, _: str) -> Sequence[Block]:
        if not self._session.idle:
            raise Conflict("A turn is running. Wait for it, or interrupt it first.")
        records = self._session.recorded(_FEATURE)
        undone = {record["undone"] for record in records if "undone" in record}
        changes = [it for it in records if "turn" in it and it["turn"] not in undone]
        if not changes:
            raise FerruleError("There is nothing to undo: the file tools have changed nothing.")
        turn = changes[-1]["turn"]
        by_path: dict[str, list[Json]] = {}
        for change in changes:
            if change["turn"] == turn:
                by_path.setdefault(change["path"], []).append(change)
        report = "\n".join(self._restore(Path(path), steps) for path, steps in by_path.items())
        self._session.emit(Recorded(_FEATURE, {"undone": turn}))
        self._session.note(Note(f"[The user undid your file changes.]\n{report}"))
        return (TextBlock(report),)

    def _restore(self, path: Path, steps: Sequence[Json]) -> str:
        name = str(path).removeprefix(f"{self._session.workspace}/")
        now = _digest(path.read_bytes()) if path.is_file() and path.resolve() == path else None
        found = [*(step["before"] for step in steps[1:]), now]
        if found != [step["after"] for step in steps]:
            return f"Kept {name}: it has changed since."
        if steps[0]["before"] is None:
            path.unlink()
            return f"Removed {name}."
        write_atomic(path, (self._copies / steps[0]["before"]).read_bytes())
        return f"Restored {name}."
