"""Styled lines of a known width, which is what everything on the screen is drawn from.

Only the terminal's own sixteen colours are used, on its own background, so any theme fits.
"""

from collections.abc import Callable, Iterable
from functools import cache

from rich.console import Console
from rich.text import Text

from ferrule.contracts.text import printable

Lines = list[Text]
Draw = Callable[[int], Lines]
"""Gives the lines for a width."""

ACCENT = "magenta"
KEY = "bold magenta"
MUTED = "dim"
GOOD = "green"
WARNING = "yellow"
BAD = "red"

_TAB = 4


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
    width, lines = max(width, 2), Lines()
    for line in text.split(allow_blank=True):
        lines += [line] if line.cell_len <= width else line.wrap(console(), width, overflow="fold")
    return lines


def clip(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(width, 1), overflow="ellipsis")
    return text


def indent(lines: Iterable[Text], first: Text | str = "  ", rest: Text | str = "") -> Lines:
    """Later lines get `rest`, or as many spaces as `first` is wide."""
    rest = rest or " " * len(first)
    return [Text.assemble(rest if number else first, line) for number, line in enumerate(lines)]


def spread(left: Text, right: Text, width: int) -> Text:
    """One line with a part at each end. The left one gives way."""
    left = clip(left, width - right.cell_len - 2 * bool(right))
    return Text.assemble(left, " " * (width - left.cell_len - right.cell_len), right)


def spaced(groups: Iterable[Lines]) -> Lines:
    return [line for group in groups if group for line in (Text(), *group)][1:]


def keys(pairs: Iterable[tuple[str, str]], width: int, label_style: str = MUTED) -> Lines:
    """Keys with what they do, as many to a line as fit."""
    lines = Lines()
    for key, label in pairs:
        item = Text.assemble(row(key, KEY), " ", safe(label, label_style))
        if lines and lines[-1].cell_len + 3 + item.cell_len <= width:
            lines[-1] = Text.assemble(lines[-1], "   ", item)
        else:
            lines += wrap(item, width)
    return lines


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
