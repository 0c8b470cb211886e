"""The file of documents' vectors, each under the hash of its text. It is always written whole."""

from hashlib import blake2b
from pathlib import Path
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ferrule.system.disk.files import write_atomic

MOST_KEPT = 50_000
"""Past this many, the oldest go."""

_SCALE = 254
"""A byte then holds any part up to a half, which none of a vector of length one comes near."""
_RECORD = np.dtype([("key", "<u8"), ("vector", "i1", 384)])


def key_of(name: str, description: str) -> int:
    return int.from_bytes(blake2b(f"{name}\0{description}".encode(), digest_size=8).digest())


class Vectors:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._records = np.empty(0, _RECORD)
        self._rows: dict[int, int] = {}

    def __contains__(self, key: int) -> bool:
        return key in self._rows

    def read(self) -> None:
        """Takes in what other processes have added. `ValueError` if the file is damaged."""
        if self._path.exists():
            data = memoryview(self._path.read_bytes())
            if crc32(data[4:]) != int.from_bytes(data[:4]):
                raise ValueError("a checksum differs")
            self._extend(np.frombuffer(data[4:], _RECORD))

    def add(self, vectors: dict[int, NDArray[np.float32]]) -> None:
        """They stay in memory if an `OSError` keeps them from being written."""
        rows = [(key, (it * _SCALE).round().clip(-127, 127)) for key, it in vectors.items()]
        self._extend(np.array(rows, _RECORD))
        self.read()
        data = self._records[-MOST_KEPT:].tobytes()
        write_atomic(self._path, crc32(data).to_bytes(4) + data, private=True)

    def likeness(self, keys: list[int], queries: NDArray[np.float32]) -> NDArray[np.float32]:
        """The cosine of each document, in rows, with each query."""
        chosen = self._records["vector"][[self._rows[key] for key in keys]]
        cosines: NDArray[np.float32] = np.matmul(chosen, queries.T / _SCALE, dtype=np.float32)
        return cosines

    def _extend(self, records: NDArray[np.void]) -> None:
        if self._rows:
            new = records[~np.isin(records["key"], self._records["key"])]
            records = np.concatenate([self._records, new])
        self._records = records
        self._rows = {key: row for row, key in enumerate(records["key"].tolist())}
