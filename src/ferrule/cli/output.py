"""How subcommands print. Other people's text never reaches the terminal as escapes."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import msgspec

from ferrule.contracts.blocks import Block, TableBlock, plain
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Question
from ferrule.contracts.text import all_encodable, one_line, printable


def print_json(value: object) -> None:
    data = msgspec.json.encode(all_encodable(msgspec.to_builtins(value, enc_hook=str)))
    print(msgspec.json.format(data).decode())


def print_text(text: str) -> None:
    print(printable(text))


def print_outcome(text: str, *, as_json: bool, **fields: object) -> None:
    """What a command has done, as a sentence or as JSON."""
    print_json(fields) if as_json else print_text(text)


def print_blocks(blocks: Iterable[Block]) -> None:
    print_text(plain(blocks))


def print_rows(
    rows: Sequence[Mapping[str, object]], columns: Sequence[str], *, as_json: bool, empty: str = ""
) -> None:
    """All of each row as JSON, or some columns as a table."""
    if as_json:
        print_json(rows)
    elif rows:
        cells = tuple(tuple(_cell(row.get(column)) for column in columns) for row in rows)
        print_blocks([TableBlock(tuple(column.upper() for column in columns), cells)])
    elif empty:
        print_text(empty)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    return "" if value is None else one_line(str(value), 160)


@cache
def warn(text: str) -> None:
    """Says each thing once."""
    print(f"warning: {printable(text)}", file=sys.stderr)


def confirm(title: str, blocks: Iterable[Block], *, yes: bool = False) -> bool:
    """Shows what is at stake and asks, unless `--yes` has answered already."""
    if shown := plain(blocks):
        print_text(shown)
    if yes:
        return True
    if not sys.stdin.isatty():
        raise FerruleError(f"{title} There is no terminal to ask on, so add --yes to agree.")
    print(f"{printable(title)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def choose(question: Question) -> str:
    """Asks on the terminal, and gives the key of a choice. Any other answer is a no."""
    choices = ", ".join(f"{it.key}: {it.label}" for it in question.choices)
    text = f"{question.text}\n{question.title} [{choices}] ".lstrip()
    print(printable(text), end="", file=sys.stderr, flush=True)
    said = sys.stdin.readline().strip().lower()
    key = {"yes": "y", "always": "a"}.get(said, said)
    return key if any(it.key == key for it in question.choices) else "n"
