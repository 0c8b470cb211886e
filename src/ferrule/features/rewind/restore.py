"""Puts files back. Each is replaced in one move, and doing it all again changes nothing more."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ferrule.features.rewind import states
from ferrule.features.rewind.states import ABSENT, FOLDER, Copies, digest_of, is_same, kind_of
from ferrule.features.rewind.steps import RecordedChange
from ferrule.system.disk.files import write_atomic
from ferrule.system.protected import real

_MOST_NAMED = 40


class Restoration(Struct):
    """What taking some changes back comes to, by path."""

    moves: dict[str, RecordedChange]
    """From `after`, which is what the path holds now, to `before`."""
    kept: dict[str, str]
    """With the reason."""

    def report(self, *, done: bool) -> str:
        removed, restored = ("Removed", "Restored") if done else ("Removes", "Restores")
        lines = [
            f"{removed if move.before == ABSENT else restored} {name}."
            for name, move in self.moves.items()
            if {move.before, move.after} != {ABSENT, FOLDER}
        ] or [f"{removed if it.after else restored} {name}/." for name, it in self.moves.items()]
        if len(lines) > _MOST_NAMED:
            lines[_MOST_NAMED:] = [f"And {len(lines) - _MOST_NAMED:,} more."]
        lines += [f"{'Kept' if done else 'Keeps'} {it}: {why}." for it, why in self.kept.items()]
        return "\n".join(lines)


def plan(
    chains: Mapping[str, Sequence[RecordedChange]], workspace: Path, copies: Copies
) -> Restoration:
    found = Restoration({}, {})
    for name, chain in chains.items():
        # Below a link lies another file, which is not this path's.
        now = states.state_of(workspace / name) if _is_direct(workspace / name) else ABSENT
        first = chain[0].before
        if not _leads_back(now, chain):
            found.kept[name] = "it has changed since"
        elif first == states.MOVED_HERE:
            if now != ABSENT:
                found.kept[name] = "it was moved or unpacked here, and may be the only copy"
        elif (target := _with_mode(now, chain)) == now:
            continue
        elif kind_of(first) == "uncopied" or (
            digest_of(first) and not copies.has(digest_of(first))
        ):
            found.kept[name] = "there is no copy of what it held"
        else:
            found.moves[name] = RecordedChange(chain[0].quoted, target, now)
    return found


def carry_out(restoration: Restoration, workspace: Path, copies: Copies) -> None:
    """A move that fails goes over to those that are kept."""
    moves = restoration.moves
    clearing = [name for name, it in moves.items() if _is_in_the_way(it)]
    filling = [name for name, it in moves.items() if it.before != ABSENT]
    for work, names in ((_clear, reversed(clearing)), (_fill, filling)):
        for name in names:
            try:
                if name in moves:
                    work(workspace / name, moves[name], copies)
            except OSError as error:
                # A new folder that has got other files is nothing to report.
                if (moves.pop(name).before, (workspace / name).is_dir()) != (ABSENT, True):
                    restoration.kept[name] = (error.strerror or str(error)).lower()


def _is_direct(path: Path) -> bool:
    return real(path.parent) == path.parent


def _leads_back(now: str, chain: Sequence[RecordedChange]) -> bool:
    """Whether the session's changes are all that has happened to a path since the first."""
    if is_same(now, chain[0].before) or (now, chain[0].before) == (ABSENT, states.MOVED_HERE):
        return True
    for change in reversed(chain):
        if is_same(now, change.after):
            now = change.before
        elif not is_same(now, change.before):
            return False
    return True


def _with_mode(now: str, chain: Sequence[RecordedChange]) -> str:
    """The first state. A mode that the session did not change stays as it is now."""
    first, last = chain[0].before, chain[-1].after
    are_files = all(digest_of(it) and kind_of(it) != "link" for it in (first, last, now))
    if are_files and kind_of(first) in ("file", kind_of(last)):
        return f"{kind_of(now)}:{digest_of(first)}"
    return first


def _is_in_the_way(move: RecordedChange) -> bool:
    """A file or link that another file or link replaces goes in the same move."""
    return move.after != ABSENT and (move.before in (ABSENT, FOLDER) or move.after == FOLDER)


def _check_and_copy(path: Path, expected: tuple[str, ...], copies: Copies) -> None:
    if not _is_direct(path) or states.state_of(path, copies.keep) not in expected:
        raise OSError("it has changed since")


def _clear(path: Path, move: RecordedChange, copies: Copies) -> None:
    _check_and_copy(path, (move.after,), copies)
    if move.after == FOLDER:
        path.rmdir()
    else:
        path.unlink()


def _fill(path: Path, move: RecordedChange, copies: Copies) -> None:
    if move.before == FOLDER:
        _check_and_copy(path, (ABSENT, FOLDER), copies)
        path.mkdir(parents=True, exist_ok=True)
        return
    _check_and_copy(path, (move.after, ABSENT), copies)
    if (content := copies.read(digest_of(move.before))) is None:
        raise OSError("there is no copy of what it held")
    kind = kind_of(move.before)
    if kind == "link":
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{os.urandom(4).hex()}.tmp")
        draft.symlink_to(os.fsdecode(content))
        draft.replace(path)
        return
    if not is_same(move.before, move.after):
        write_atomic(path, content)
    with suppress(ValueError):
        path.chmod(int(kind, 8))
