"""`read_file`: a page of a text file or of a folder's listing, or an image."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from ferrule.contracts.errors import ToolError
from ferrule.contracts.messages import Image
from ferrule.contracts.models import ModelInfo
from ferrule.contracts.text import count, encodable
from ferrule.contracts.tools import Output
from ferrule.features.files.encoding import UNREADABLE, is_binary, is_utf8

_IMAGE_STARTS = {
    "png": rb"\x89PNG\r\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
}
"""A name is no guide, and a provider that is sent a false image refuses every later request."""
_LARGEST_IMAGE = 5 << 20
_REDACTED_WHOLE = 8 << 20
_FOOTER_BYTES = 200


def read(
    path: Path, offset: int, limit: int | None, model: ModelInfo, redact: Callable[[str], str]
) -> Output:
    budget = max(model.result_bytes - _FOOTER_BYTES, 400)
    if path.is_dir():
        names = (encodable(e.name) + "/" * e.is_dir() + "\n" for e in os.scandir(path))
        return Output(_page(sorted(names), offset, limit, budget) or "(an empty folder)")
    if not path.is_file():
        raise ToolError(f"{path} is not a regular file.")
    with path.open("rb") as raw:
        head = raw.read(4096)
    if kind := next((it for it, start in _IMAGE_STARTS.items() if re.match(start, head)), None):
        return _image(path, kind)
    if is_binary(head):
        size = count(path.stat().st_size, "byte")
        raise ToolError(f"{path.name} is not UTF-8 text: it is binary or UTF-16 ({size}).")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = _lines(file, path.stat().st_size, redact)
        page = _page(_pieces(lines, budget), offset, limit, budget)
    small = path.stat().st_size <= _REDACTED_WHOLE
    if UNREADABLE in page and small and not is_utf8(path.read_bytes()):
        page += f"\n[The file is not UTF-8: {UNREADABLE} stands for other bytes.]"
    return Output(page or "(an empty file)")


def _lines(file: TextIO, size: int, redact: Callable[[str], str]) -> Iterable[str]:
    """Redacted before paging, or a page that starts inside a private key would show it."""
    if size > _REDACTED_WHOLE:
        return iter(lambda: file.readline(1 << 20), "")
    *lines, last = redact(file.read()).split("\n")
    return [*(line + "\n" for line in lines), *([last] if last else [])]


def _pieces(lines: Iterable[str], budget: int) -> Iterator[str]:
    """A line that is longer than a page counts as several, so that all of it can be reached."""
    for line in lines:
        if len(line) * 4 <= budget or len(line.encode()) <= budget:
            yield line
        else:
            step = budget if line.isascii() else budget // 4
            yield from (line[start : start + step] for start in range(0, len(line), step))


def _page(lines: Iterable[str], offset: int, limit: int | None, budget: int) -> str:
    first, rest = max(offset, 1), iter(lines)
    skipped = sum(1 for _ in itertools.islice(rest, first - 1))
    page: list[str] = []
    for line in rest:
        budget -= len(line.encode())
        if page and (budget < 0 or len(page) == limit):
            following = first + len(page)
            footer = f"[Lines {first}-{following - 1}. For more, use offset={following}.]"
            return "".join(page).removesuffix("\n") + f"\n{footer}"
        page.append(line)
    if not page and skipped:
        raise ToolError(f"offset {first} is past the end: there are {count(skipped, 'line')}.")
    return "".join(page)


def _image(path: Path, kind: str) -> Output:
    import base64

    if path.stat().st_size > _LARGEST_IMAGE:
        raise ToolError(f"{path.name} is above the limit of 5 MiB for an image.")
    data = path.read_bytes()
    image = Image(f"image/{kind}", base64.b64encode(data).decode())
    return Output(f"The image {path.name} ({count(len(data), 'byte')}).", images=(image,))
