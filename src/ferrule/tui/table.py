"""Tables that lose no text, however narrow the terminal is."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from rich.text import Text

from ferrule.tui.lines import MUTED, Lines, spaced, wrap

_GAP = 2
_LEAST_COLUMN = 8
_NUMBER = re.compile(r"[-+]?\d[\d,.]*( ?[%A-Za-z]{1,3})?|")


def table_lines(head: Sequence[Text], rows: Sequence[Sequence[Text]], width: int) -> Lines:
    head = [Text.assemble(cell, style="bold") for cell in head]
    columns = list(zip_longest(head, *rows, fillvalue=Text()))
    widths = [max(2, *(cell.cell_len for cell in column)) for column in columns]
    room = width - _GAP * (len(widths) - 1)
    if room < sum(min(wanted, _LEAST_COLUMN) for wanted in widths):
        return spaced(_record(head, cells, width) for cells in rows)
    widths = _shared(widths, room)
    rule = Text((" " * _GAP).join("─" * each for each in widths), MUTED)
    numeric = [all(_NUMBER.fullmatch(cell.plain) for cell in column[1:]) for column in columns]
    body = (line for cells in rows for line in _row(cells, widths, numeric))
    return [*_row(head, widths, numeric), rule, *body]


def _shared(wanted: list[int], room: int) -> list[int]:
    """Narrow columns get what they want, and wide ones share the rest."""
    widths = list(wanted)
    for done, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[index] = min(wanted[index], room // (len(wanted) - done))
        room -= widths[index]
    return widths


def _row(cells: Sequence[Text], widths: Sequence[int], numeric: Sequence[bool]) -> Lines:
    lines = Lines()
    for parts in zip_longest(*map(wrap, cells, widths), fillvalue=Text()):
        line = Text()
        for part, width, right in zip(parts, widths, numeric, strict=False):
            spare = " " * (width - part.cell_len)
            line.append(Text.assemble(*((spare, part) if right else (part, spare)), " " * _GAP))
        line.rstrip()
        lines.append(line)
    return lines


def _record(head: Sequence[Text], cells: Sequence[Text], width: int) -> Lines:
    pairs = zip_longest(head, cells, fillvalue=Text())
    return [line for name, cell in pairs for line in wrap(Text.assemble(name, ": ", cell), width)]
