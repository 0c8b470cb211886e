"""`read_file`: a page of a text file or of a folder's listing, or an image."""

import asyncio
import io
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TextIO

from ferrule.contracts.details import FilePage
from ferrule.contracts.errors import ToolError
from ferrule.contracts.models import ModelInfo
from ferrule.contracts.text import count, encodable
from ferrule.contracts.tools import Output
from ferrule.features.files import notebook
from ferrule.features.files.encoding import UNREADABLE, as_utf8, is_binary, is_utf8, utf16_of
from ferrule.features.files.seen import version_of
from ferrule.system.disk.images import image_kind, read_image
from ferrule.system.secrets.redact import MARK, Redactor

_MOST_FOR_CODE = 16 << 20
_READ_WHOLE = 8 << 20
"""No window holds more, so a larger file needs no version."""
_BLOCK = 1 << 16
_FOOTER_BYTES = 200


class Page:
    """Collects the lines from `first` on, until it is full."""

    def __init__(self, offset: int, limit: int | None, model: ModelInfo) -> None:
        self.is_numbered = model.tier != "tiny" and model.tool_mode != "guided"
        """The smallest models would copy the numbers into their edits."""
        self.first = max(offset, 1)
        self.size = max(model.result_bytes - _FOOTER_BYTES, 400)
        self.skipped = 0
        self.following: int | None = None
        self._limit = limit
        self._room = self.size
        self._lines: list[str] = []
        self._split = 0

    def add(self, lines: Iterable[str]) -> None:
        for line in lines:
            number = self.skipped + len(self._lines) + 1 - self._split
            self._split += not line.endswith("\n")
            if self.skipped < self.first - 1:
                self.skipped += 1
                continue
            line = f"{number}→{line}" if self.is_numbered else line
            self._room -= len(line.encode())
            if self._lines and (self._room < 0 or len(self._lines) == self._limit):
                self.following = self.first + len(self._lines)
                return
            self._lines.append(line)

    def text(self) -> tuple[str, str]:
        """Its lines, and its footer."""
        if not self._lines and self.skipped:
            there = count(self.skipped, "line")
            raise ToolError(f"offset {self.first} is past the end: there are {there}.")
        text = "".join(self._lines)
        if self.following is None:
            return text, ""
        lines = f"{self.first}-{self.following - 1}"
        return text.removesuffix("\n"), f"\n[Lines {lines}. For more, use offset={self.following}.]"


async def read(
    path: Path, name: str, page: Page, redact: Redactor, keep: Callable[[bytes], None]
) -> Output:
    """`keep` is given the content of a file that has been read to its end."""
    if path.is_dir():
        page.is_numbered = False
        page.add(await asyncio.to_thread(_entries, path))
        text, footer = page.text()
        details = FilePage(name, page.first, page.following, len(text))
        return Output(text + footer or "(an empty folder)", details=details)
    if not path.is_file():
        raise ToolError(f"{path} is not a regular file.")
    with path.open("rb") as file:
        head = file.read(4096)
        if kind := image_kind(head):
            return _image(path, kind)
        size = os.fstat(file.fileno()).st_size
        if is_binary(head) and not utf16_of(head):
            raise ToolError(f"{path.name} is not text: it is binary ({count(size, 'byte')}).")
        file.seek(0)
        source, content = _source(path, file, size, page)
        hides = await _fill(page, source, redact)
    text, footer = page.text()
    if content and UNREADABLE in text and not is_utf8(content):
        footer += f"\n[The file is not UTF-8: {UNREADABLE} stands for other bytes.]"
    if content and page.following is None:
        keep(content)
    version = "" if content is None else version_of(content)
    details = FilePage(name, page.first, page.following, len(text), version, hides and MARK in text)
    return Output(text + footer or "(an empty file)", details=details)


async def read_whole(path: Path) -> Output:
    """For a program, which wants a file's own text, with no pages and no line numbers."""
    if path.stat().st_size > _MOST_FOR_CODE:
        raise ToolError(f"{path.name} is above 16 MiB. Give offset and limit to read a part.")
    content = as_utf8(await asyncio.to_thread(path.read_bytes))
    if is_binary(content[:4096]):
        raise ToolError(f"{path.name} is not text: it is binary ({count(len(content), 'byte')}).")
    return Output("", data=content.decode("utf-8-sig", "replace"))


def _entries(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(encodable(it.name) + ("/\n" if it.is_dir() else "\n") for it in entries)


def _source(path: Path, file: BinaryIO, size: int, page: Page) -> tuple[TextIO, bytes | None]:
    """The text to show, and the file's content if that text is all of it."""
    if path.suffix == ".ipynb" and size <= notebook.MOST_BYTES:
        if cells := notebook.as_text(file.read()):
            page.is_numbered = False
            return io.StringIO(encodable(cells)), None
        file.seek(0)
    content = as_utf8(file.read(_READ_WHOLE)) if size < _READ_WHOLE else None
    data = file if content is None else io.BytesIO(content)
    codec = "utf-16" if utf16_of(data.read(4)) else "utf-8-sig"
    data.seek(0)
    return io.TextIOWrapper(data, codec, "replace"), content


async def _fill(page: Page, source: TextIO, redact: Redactor) -> bool:
    """Whether redaction hid anything. It starts a block early, or it could miss a key's start."""
    stream, passed, rest, marks = redact.stream(), "", "", 0
    is_skipping = True
    with source as file:
        while page.following is None:
            block = _block(file)
            if is_skipping and _lies_before(page, passed, block):
                page.skipped, passed = page.skipped + passed.count("\n"), block
            else:
                raw, passed, is_skipping = passed + block, "", False
                clean = stream.feed(raw, final=not block)
                marks += clean.count(MARK) - raw.count(MARK)
                *lines, rest = (rest + clean).split("\n")
                pieces = [it for line in lines for it in _pieces(f"{line}\n", page.size)]
                *full, rest = _pieces(rest, page.size)
                page.add([*pieces, *full, *([rest] if rest and not block else [])])
            if not block:
                break
            await asyncio.sleep(0)
    return marks != 0


def _block(file: TextIO) -> str:
    return file.read(_BLOCK) + file.readline(_BLOCK)


def _lies_before(page: Page, passed: str, block: str) -> bool:
    """Whether its lines need only be counted: each is one piece, however it is redacted."""
    if page.skipped + passed.count("\n") + block.count("\n") >= page.first:
        return False
    return block.endswith("\n") and max(map(len, block.split("\n"))) * 8 <= page.size


def _pieces(line: str, size: int) -> Iterator[str]:
    """A line that is longer than a page counts as several, so that all of it can be reached."""
    while len(line) * 4 > size and len(data := line[: size + 1].encode()) > size:
        piece = data[:size].decode(errors="ignore")
        yield piece
        line = line[len(piece) :]
    yield line


def _image(path: Path, kind: str) -> Output:
    size = count(path.stat().st_size, "byte")
    return Output(f"The image {path.name} ({size}).", images=(read_image(path, kind),))
