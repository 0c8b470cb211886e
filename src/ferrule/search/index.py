"""Keeps documents indexed, in the cache where it can and in memory where it cannot."""

import asyncio
import os
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from ferrule.contracts.advice import Fix
from ferrule.search.meaning import Unusable, is_understood, meaning_in
from ferrule.search.postings import Document, IndexEntry, Postings, invert

T = TypeVar("T")

VERSION = 1
"""Raise it with any change to terms, strengths or tables."""
BATCH_SIZE = 2_000

_held_warnings: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)


class Stale(Exception):
    """Entries have lost their postings, and must be asked for again."""


class Index:
    """Shared by sessions, threads and processes. It does no I/O until it is given documents."""

    def __init__(self, folder: Path, warn: Callable[[str], None]) -> None:
        self.path = folder / f"search-{VERSION}.sqlite"
        self.meaning = meaning_in(folder)
        self._warn = warn
        self._lock = threading.RLock()
        self._closed = False
        self._in_memory = False
        self._entries: dict[bytes, IndexEntry] = {}
        self._postings: dict[int, Postings] = {}

    def close(self) -> None:
        """Also ends indexing that is under way in another thread."""
        self._closed = True

    async def offload(self, work: Callable[[], T]) -> T:
        """Runs work that may index in a thread, and gives its warnings on the caller's own."""
        warnings: list[str] = []
        token = _held_warnings.set(warnings)
        try:
            return await asyncio.to_thread(work)
        finally:
            _held_warnings.reset(token)
            for warning in warnings:
                self._warn(warning)

    def entries(
        self, stamps: Sequence[bytes], read: Callable[[int], Document], *, stored: bool = True
    ) -> list[IndexEntry]:
        """An entry for each stamp, which names one version of one document.

        `read` is called with the positions of those that are new. A few documents that are at
        hand anyway are quicker with `stored=False`.
        """
        with self._lock:
            found = [self._entries.get(stamp) for stamp in stamps]
            if stored and None in found:
                found = [own or kept for own, kept in zip(found, self._load(stamps), strict=True)]
            new = [position for position, entry in enumerate(found) if entry is None]
            for start in range(0, len(new), BATCH_SIZE):
                if self._closed:
                    raise asyncio.CancelledError
                some = new[start : start + BATCH_SIZE]
                entries, postings = invert(map(read, some), int.from_bytes(os.urandom(7)))
                named = [stamps[position] for position in some]
                if not (stored and self._save(named, entries, postings)):
                    self._entries.update(zip(named, entries, strict=True))
                    self._postings[entries[0].batch] = postings
                for position, entry in zip(some, entries, strict=True):
                    found[position] = entry
            return [entry for entry in found if entry]

    def postings(
        self, terms: Sequence[str], batches: Collection[int]
    ) -> list[tuple[str, int, bytes]]:
        """The term, the batch and the pairs of every match. May raise `Stale`."""
        rows = [
            (term, batch, postings[term])
            for batch in batches
            if (postings := self._postings.get(batch))
            for term in terms
            if term in postings
        ]
        stored = {batch for batch in batches if batch not in self._postings}
        if not stored:
            return rows
        from ferrule.search.store import Damaged, IndexStore, IndexUnavailable

        try:
            if (kept := IndexStore(self.path).postings(terms, stored)) is not None:
                return rows + kept
        except Damaged as error:
            self._rebuild(error)
        except IndexUnavailable as error:
            self.use_memory(error)
        raise Stale

    def likeness(self, entries: Sequence[IndexEntry], query: str, most_new: int) -> list[float]:
        """How near each entry is in meaning. Nothing if that cannot be told."""
        if not (entries and self.meaning.is_installed and is_understood(query)):
            return []
        try:
            for _ in self.meaning.update(entries, most_new):
                if self._closed:
                    raise asyncio.CancelledError
        except Unusable as fault:
            if most_new:
                self._tell(
                    f"{fault} Search goes by words alone. {Fix('command', 'index')} mends that."
                )
            return []
        return self.meaning.likeness(entries, query)

    def use_memory(self, cause: object) -> None:
        """Gives up on the file."""
        self._in_memory = True
        self._cannot_write(cause)

    def _load(self, stamps: Sequence[bytes]) -> Sequence[IndexEntry | None]:
        from ferrule.search.store import Damaged, IndexStore, IndexUnavailable

        store = IndexStore(self.path)
        try:
            if not self._in_memory:
                entries = store.entries(stamps)
                with suppress(IndexUnavailable):
                    store.keep({entry.batch for entry in entries if entry})
                return entries
        except Damaged as error:
            self._rebuild(error)
        except IndexUnavailable as error:
            self.use_memory(error)
        return [None] * len(stamps)

    def _save(self, stamps: list[bytes], entries: list[IndexEntry], postings: Postings) -> bool:
        from ferrule.search.store import Damaged, IndexStore, IndexUnavailable

        try:
            if not self._in_memory:
                IndexStore(self.path).add(stamps, entries, postings)
                return True
        except Damaged as error:
            self._rebuild(error)
        except IndexUnavailable as error:
            self._cannot_write(error)
        return False

    def _rebuild(self, cause: Exception) -> None:
        from ferrule.search.store import IndexStore, IndexUnavailable

        try:
            IndexStore(self.path).remove()
            self._tell(f"The search index {self.path} was damaged ({cause}), so it is rebuilt.")
        except IndexUnavailable as error:
            self.use_memory(error)

    def _cannot_write(self, cause: object) -> None:
        self._tell(
            f"The search index {self.path} cannot be written ({cause}). Search works, but starts "
            "more slowly. Set XDG_CACHE_HOME to a folder that can be written."
        )

    def _tell(self, warning: str) -> None:
        held = _held_warnings.get()
        (self._warn if held is None else held.append)(warning)
