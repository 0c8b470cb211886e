"""How near in meaning documents are to a query, once `ferrule index` has fetched the model."""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable, one_line
from ferrule.search.postings import IndexEntry
from ferrule.system import extras

if TYPE_CHECKING:
    from ferrule.search.embedder import Embedder
    from ferrule.search.vectors import Vectors

MODEL = "Xenova/all-MiniLM-L6-v2"
FILES = ("tokenizer.json", "onnx/model_quantized.onnx")

_BATCH = 200
_MOST_CLAUSES = 12
_CLAUSE_END = r"[.!?;:,]\s|\n|\s(?:and|then)\s"
_BEST_CLAUSE = 0.5
"""A request often holds several needs, and a document meets only one of them."""


class Unusable(FerruleError):
    """The text says why, and what mends it."""


class Meaning:
    """Thread-safe. Nothing heavy is imported until it is used."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tokenizer, self._weights = (folder / Path(name).name for name in FILES)
        self._file = folder / "vectors-1"
        self._lock = threading.Lock()
        self._loaded: tuple[Embedder, Vectors] | None = None

    @property
    def is_installed(self) -> bool:
        return self._weights.exists()

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    def load(self) -> "tuple[Embedder, Vectors]":
        """May raise `Unusable`."""
        from ferrule.search.embedder import Embedder
        from ferrule.search.vectors import Vectors

        with self._lock:
            if self._loaded is None:
                if missing := extras.MEANING.why_missing():
                    raise Unusable(missing)
                try:
                    self._loaded = Embedder(self._weights, self._tokenizer), Vectors(self._file)
                except Exception as error:  # Neither library has a class for all of its errors.
                    cause = one_line(str(error), 160)
                    raise Unusable(f"The model in {self.folder} is damaged ({cause}).") from None
            return self._loaded

    def load_early(self) -> None:
        """Begins beside other work. A fault is told when the model is used."""

        def load() -> None:
            with suppress(Unusable):
                self.load()

        if self.is_installed:
            threading.Thread(target=load, daemon=True).start()

    def update(self, entries: Sequence[IndexEntry], most: int | None = None) -> Iterator[float]:
        """Embeds what is new, and gives the share that is done. `Unusable` if more than `most`."""
        from ferrule.search.vectors import key_of

        embedder, vectors = self.load()
        by_key = {key_of(it.name, it.description): it for it in entries}
        if not all(key in vectors for key in by_key):
            self._change(vectors.read)
        new = [key for key in by_key if key not in vectors]
        if most is not None and len(new) > most:
            raise Unusable(f"{len(new):,} skills or tools are not indexed by meaning yet.")
        for start in range(0, len(new), _BATCH):
            yield start / len(new)
            keys = new[start : start + _BATCH]
            embedded = embedder.embed_all(_text(by_key[key]) for key in keys)
            self._change(partial(vectors.add, dict(zip(keys, embedded, strict=True))))

    def likeness(self, entries: Sequence[IndexEntry], query: str) -> list[float]:
        """From 0 to 1, for entries that `update` has seen."""
        import numpy as np

        from ferrule.search.vectors import key_of

        embedder, vectors = self.load()
        parts = (it.strip() for it in re.split(_CLAUSE_END, query))
        clauses = [it for it in parts if len(it.split()) >= 3][:_MOST_CLAUSES] or [query]
        embedded = {it: embedder.embed(encodable(it)) for it in {query, *clauses}}
        keys = [key_of(it.name, it.description) for it in entries]
        with self._lock:
            cosines = vectors.likeness(keys, np.array([embedded[it] for it in (query, *clauses)]))
        whole, best = cosines[:, 0], cosines[:, 1:].max(axis=1)
        return list(((1 - _BEST_CLAUSE) * whole + _BEST_CLAUSE * best).tolist())

    def _change(self, change: Callable[[], None]) -> None:
        with self._lock, suppress(OSError):
            try:
                change()
            except ValueError as error:
                self._file.unlink(missing_ok=True)
                raise Unusable(f"The index {self._file} was damaged ({error}).") from None


@cache
def meaning_in(cache_folder: Path) -> Meaning:
    """One for each process, however many projects it has open."""
    return Meaning(cache_folder / "meaning")


def is_understood(query: str) -> bool:
    """The model knows English. Of other scripts it makes noise, which would spoil the ranking."""
    letters = [it for it in query[:2_000] if it.isalpha()]
    return sum(it.isascii() for it in letters) > len(letters) / 2


def _text(entry: IndexEntry) -> str:
    name = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", entry.name.removeprefix("mcp:")).strip()
    return f"{name}: {entry.description[:600]}"
