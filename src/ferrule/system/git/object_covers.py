"""Makes single objects of a repository unreadable to a confined child, and leaves git the rest.

A loose object is a file, which can be hidden. For a pack, the child is shown a copy in which the
objects' bytes are blanked. Git then fails when it comes to one, whatever its command and flags.
"""

import bisect
import hashlib
import os
import shutil
import struct
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from ferrule.system.disk.files import make_private

MOST_PACK_BYTES = 1 << 30
"""A larger pack is hidden as a whole."""

_NAMES_AT = 8 + 256 * 4


class Covers(Struct, frozen=True):
    hidden: list[Path] = []
    replaced: dict[Path, Path] = {}


def covers(objects: Path, blobs: Collection[str], cache: Path) -> Covers:
    """`cache` is a folder for this repository and this purpose alone."""
    found = Covers([it for blob in blobs if (it := objects / blob[:2] / blob[2:]).exists()])
    key = hashlib.sha256(" ".join(sorted(blobs)).encode()).hexdigest()[:16]
    in_use = set()
    for index in objects.glob("pack/*.idx") if blobs else ():
        pack, copy = index.with_suffix(".pack"), make_private(cache) / f"{index.stem}-{key}"
        in_use.add(copy)
        try:
            if not copy.exists():
                _make_copy(pack, _spans(index.read_bytes(), blobs, pack.stat().st_size), copy)
            if copy.stat().st_size:
                found.replaced[pack] = copy
        except (OSError, ValueError, struct.error):
            found.hidden.append(pack)
    for old in set(cache.glob("pack-*")) - in_use:
        old.unlink(missing_ok=True)
    return found


def _spans(index: bytes, blobs: Collection[str], pack_size: int) -> list[tuple[int, int]]:
    """Where these objects start and end in a pack, going by its index of version 2."""
    if index[:8] != b"\xfftOc\0\0\0\2":
        raise ValueError("an unknown index")
    (count,), width = struct.unpack_from(">I", index, _NAMES_AT - 4), len(next(iter(blobs))) // 2

    def name(at: int) -> bytes:
        return index[_NAMES_AT + at * width : _NAMES_AT + (at + 1) * width]

    wanted = map(bytes.fromhex, blobs)
    places = [
        at for it in wanted if name(at := bisect.bisect_left(range(count), it, key=name)) == it
    ]
    if places and pack_size > MOST_PACK_BYTES:
        raise ValueError("too large to copy")
    offsets = struct.unpack_from(f">{count}I", index, _NAMES_AT + count * (width + 4))
    starts = [*sorted(offsets), pack_size - width] if places else []
    return [(offsets[at], starts[bisect.bisect_right(starts, offsets[at])]) for at in places]


def _make_copy(pack: Path, spans: list[tuple[int, int]], copy: Path) -> None:
    """An empty file says that the pack holds none of the objects."""
    draft = copy.with_name(f"draft-{os.urandom(4).hex()}")
    try:
        shutil.copyfile(pack, draft) if spans else draft.touch()
        with draft.open("r+b") as file:
            for start, end in spans:
                file.seek(start)
                file.write(bytes(end - start))
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)
