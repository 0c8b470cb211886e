"""What people are shown. Front ends render these and never branch on a tool's name."""

from typing import Literal

from ferrule.contracts.messages import Image, Value


class TextBlock(Value, tag="text", frozen=True):
    text: str
    language: str = ""
    """A hint for highlighting, such as `bash`, `json` or `markdown`."""


class DiffBlock(Value, tag="diff", frozen=True):
    path: str
    diff: str
    """Unified diff hunks, without file headers."""


class TableBlock(Value, tag="table", frozen=True):
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


class CheckItem(Value, frozen=True):
    text: str
    status: Literal["todo", "in_progress", "blocked", "done", "cancelled"]


class ChecklistBlock(Value, tag="checklist", frozen=True):
    items: tuple[CheckItem, ...]


Block = TextBlock | DiffBlock | TableBlock | ChecklistBlock | Image


def diff_block(path: str, before: str, after: str) -> DiffBlock:
    import difflib

    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="")
    return DiffBlock(path, "\n".join(list(lines)[2:]))
