"""Jupyter notebooks, read and edited as their cells rather than as JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

MOST_BYTES = 64 << 20
_MOST_OUTPUT = 4_000


class _Output(Struct):
    text: str | list[str] = ""
    data: dict[str, Any] = {}
    traceback: list[str] = []


class _Cell(Struct):
    cell_type: str
    source: str | list[str]
    outputs: list[_Output] = []


class _Notebook(Struct):
    cells: list[_Cell]


def as_text(content: bytes) -> str | None:
    """None if it is no valid notebook."""
    if (cells := _cells(content)) is None:
        return None
    return "".join(part for number, cell in enumerate(cells, 1) for part in _shown(number, cell))


def sources(content: bytes) -> list[str]:
    return ["".join(cell.source) for cell in _cells(content) or ()]


def with_sources(content: bytes, changed: dict[int, str]) -> bytes:
    """In the layout that Jupyter writes, so that a diff shows only the change."""
    notebook = json.loads(content)
    for index, source in changed.items():
        notebook["cells"][index]["source"] = source.splitlines(keepends=True)
    return f"{json.dumps(notebook, indent=1, ensure_ascii=False)}\n".encode(errors="replace")


def _cells(content: bytes) -> list[_Cell] | None:
    with suppress(ValueError, RecursionError, msgspec.ValidationError):
        return msgspec.convert(json.loads(content), _Notebook).cells
    return None


def _shown(number: int, cell: _Cell) -> Iterator[str]:
    yield f"[Cell {number}: {cell.cell_type}]\n{''.join(cell.source).rstrip()}\n"
    for output in cell.outputs:
        plain = output.data.get("text/plain", output.text) or "\n".join(output.traceback)
        text = "".join(map(str, plain)) if isinstance(plain, list) else str(plain)
        text = re.sub(r"\x1b\[[\d;]*m", "", text).rstrip()
        if len(text) > _MOST_OUTPUT:
            text = f"{text[:_MOST_OUTPUT]}\n[{len(text) - _MOST_OUTPUT:,} more characters]"
        others = ", ".join(kind for kind in output.data if kind != "text/plain")
        yield f"[Output, with {others} left out]\n" if others else "[Output]\n"
        yield f"{text}\n" if text else ""
