"""Reads the records of calls and of models' replies out of journals, and passes over the rest."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.messages import Usage
from ferrule.journal.file import NAME

_LINE = re.compile(rb'\n(\{"type":"(?:called|contacted|spent|replied)"[^\n]*)')


class _Author(Struct, gc=False):
    model: str = ""


class _Reply(Struct, tag="replied", gc=False):
    """`Replied`, without its text."""

    message: _Author
    usage: Usage
    id: int = 0
    time: float = 0.0


Record = ev.Called | ev.Contacted | ev.Spent

_decode = msgspec.json.Decoder(Record | _Reply).decode


def journals_by_workspace(state: Path, since: float) -> Iterator[tuple[Path, Path]]:
    """Each journal that was written after a moment, subagents' too, with its workspace."""
    for pattern in (f"*/*/{NAME}", f"*/*/subagents/*/{NAME}"):
        for path in (state / "sessions").glob(pattern):
            with suppress(OSError, msgspec.DecodeError), path.open("rb") as file:
                if path.stat().st_mtime >= since:
                    yield Path(msgspec.json.decode(file.readline(), type=ev.Opened).workspace), path


def records_in(journal: Path) -> Iterator[Record]:
    """A reply counts as `Spent`. A subagent's use is left to its own journal."""
    try:
        lines = _LINE.findall(journal.read_bytes())
    except OSError:
        return
    for line in lines:
        try:
            record = _decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
        if isinstance(record, _Reply):
            if record.usage != Usage():
                yield ev.Spent(record.usage, record.message.model, id=record.id, time=record.time)
        elif isinstance(record, ev.Called) and record.tool.startswith("mcp:") and not record.server:
            # It was refused before its effects were known.
            yield replace(record, server=record.tool.removeprefix("mcp:").rpartition(":")[0])
        elif not (isinstance(record, ev.Spent) and record.by_subagent):
            yield record
