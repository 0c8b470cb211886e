"""Styled lines of a known width, which is what everything on the screen is drawn from.

Only the terminal's own sixteen colours are used, on its own background, so any theme fits.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from rich.console import Console
from rich.text import Text

from ferrule.contracts.text import printable

Lines = list[Text]
Draw = Callable[[int], Lines]
"""Gives the lines for a width."""

ACCENT = "magenta"
KEY = "bold magenta"
CODE = "cyan"
MUTED = "dim"
GOOD = "green"
WARNING = "yellow"
BAD = "red"

_TAB = 4
_SPACES = re.compile(r"\s*")


@cache
def console() -> Console:
    return Console(color_system="standard", markup=False, emoji=False)


def safe(text: str, style: str = "") -> Text:
    """Somebody else's text. It is never read as markup, and its escapes are spelt out."""
    return Text(printable(text).expandtabs(_TAB), style)


def row(text: str, style: str = "") -> Text:
    """Like `safe`, on one line."""
    return safe(" ".join(text.split()), style)


def wrap(text: Text, width: int) -> Lines:
    """A line that goes on in the next has as its `end` the spaces between them, for copying."""
    width, lines = max(width, 2), Lines()
    for line in text.split(allow_blank=True):
        lines += [line] if line.cell_len <= width else _folded(line, width)
    return lines


def _folded(line: Text, width: int) -> Lines:
    plain, parts = line.plain, list(line.wrap(console(), width, overflow="fold"))
    place = len(plain) - len(plain.lstrip())
    for part in parts[:-1]:
        place += len(part.plain.strip())
        gap = _SPACES.match(plain, place)
        part.end = gap[0] if gap else ""
        place += len(part.end)
    return parts


def hang(line: Text, width: int, lead: int | None = None) -> Lines:
    """Wraps one line under its own indent, or under what follows its first `lead` characters."""
    if line.cell_len <= width:
        return [line]
    lead = min(len(line) - len(line.plain.lstrip(" ")) if lead is None else lead, width // 2)
    return indent(wrap(line[lead:], width - lead), line[:lead])


def clip(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(width, 1), overflow="ellipsis")
    return text


def indent(lines: Iterable[Text], first: Text | str = "  ", rest: Text | str = "") -> Lines:
    """Later lines get `rest`, or as many spaces as `first` is wide."""
    rest = rest or " " * len(first)
    return [
        Text.assemble(rest if number else first, line, end=line.end)
        for number, line in enumerate(lines)
    ]


def spread(left: Text, right: Text, width: int) -> Text:
    """One line with a part at each end. The left one gives way."""
    left = clip(left, width - right.cell_len - 2 * bool(right))
    return Text.assemble(left, " " * (width - left.cell_len - right.cell_len), right)


def spaced(groups: Iterable[Lines]) -> Lines:
    return [line for group in groups if group for line in (Text(), *group)][1:]


def keys(
    pairs: Iterable[tuple[str, str]], width: int, label_style: str = MUTED, marked: str = ""
) -> Lines:
    """Keys with what they do, as many to a line as fit. A click on one knows its `key`."""
    lines = Lines()
    for key, label in pairs:
        item = Text.assemble(row(key, KEY), " ", safe(label, label_style))
        if key == marked:
            item.stylize(f"reverse {KEY}")
        item.apply_meta({"key": key})
        if lines and lines[-1].cell_len + 3 + item.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], "   ", item)
        else:
            lines += wrap(item, width)
    return lines


def legend(pairs: Sequence[tuple[str, str]], width: int) -> Lines:
    """Things to type with what they do, one to a line."""
    lead = max(len(key) for key, _ in pairs) + 2
    lines = (Text.assemble((key.ljust(lead), KEY), (label, MUTED)) for key, label in pairs)
    return [part for line in lines for part in hang(line, width, lead)]


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def short(number: int) -> str:
    if number >= 999_500:
        return f"{number / 1e6:.1f}M"
    if number >= 1000:
        return f"{number / 1000:.{int(number < 9950)}f}k"
    return str(number)
