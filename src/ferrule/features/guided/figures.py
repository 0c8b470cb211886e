"""Counts, sums and comparisons, which a small model gets wrong and code does not."""

import ast
import csv
import operator
import re
from collections.abc import Iterator
from decimal import Decimal

from ferrule.features.guided.anchors import Anchors

_NUMBER = r"(?<![\w.,:-])-?\d+(?:[.,]\d+)?(?![\w:]|[.,-]\d)"
_MOST_GROUPS = 4
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}

Row = list[str]


def table_in(text: str) -> list[Row] | None:
    """The rows of a table whose first row names its columns."""
    lines = [it.strip("| ") for it in text.splitlines() if it.strip("|-: ")]
    for delimiter in "\t;|,":
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
        is_regular = len(rows) > 1 and len(rows[0]) > 1 and len({len(it) for it in rows}) == 1
        if is_regular and all(_number(cell) is None for cell in rows[0]):
            return rows
    return None


def figures_of(request: str, text: str) -> list[str]:
    """What can be worked out from a file, for the rows that the request names or else for all."""
    anchors, limits = Anchors(request), list(map(_decimal, re.findall(_NUMBER, request)))[:2]
    if table := table_in(text):
        header, *rows = table
        groups = _groups(header, rows, anchors)
        kind = "rows"
    else:
        lines = [it for it in text.splitlines() if it.strip() and not it.startswith("#")]
        header, kind = ["line", "number"], "lines"
        rows = [[it, _only_number(it)] for it in lines]
        found = {word for it in lines for word in anchors.of(it) if not word.isdigit()}
        groups = {
            f" with {word!r}": [row for row in rows if word in anchors.of(row[0])]
            for word in sorted(found)[:_MOST_GROUPS]
        }
    facts = []
    for label, group in (groups or {"": rows}).items():
        facts.append(f"Number of {kind}{label}: {len(group)}")
        for at, name in enumerate(header):
            if not _is_running_number([row[at] for row in rows]):
                facts += _of_column(f"{name}{label}", group, at, limits)
    return facts


def worked_out(expression: str) -> str | None:
    """The value of plain arithmetic, or None if it is anything else."""

    def value(node: ast.AST) -> Decimal:
        match node:
            case ast.Constant(int() | float() as number):
                return Decimal(str(number))
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return Decimal(_OPERATORS[type(sign)](value(left), value(right)))
        raise ValueError

    try:
        return _shown(value(ast.parse(expression.strip()[:200], mode="eval").body))
    except (SyntaxError, ValueError, ArithmeticError):
        return None


def _groups(header: Row, rows: list[Row], anchors: Anchors) -> dict[str, list[Row]]:
    """Values that the request names in one column each make a group. Other columns narrow those."""
    named = [
        (at, values)
        for at in range(len(header))
        if (
            values := [
                it for it in dict.fromkeys(row[at] for row in rows) if _is_named(it, anchors)
            ]
        )
    ]
    if not named:
        return {}
    (first, values), *others = sorted(named, key=lambda it: -len(it[1]))
    rows = [row for row in rows if all(row[at] in its for at, its in others)]
    rest = "".join(f" and {header[at]} is {' or '.join(its)}" for at, its in others)
    return {
        f" where {header[first]} is {value}{rest}": [row for row in rows if row[first] == value]
        for value in values[:_MOST_GROUPS]
    }


def _is_named(cell: str, anchors: Anchors) -> bool:
    return _number(cell) is None and anchors.cover(cell)


def _of_column(name: str, rows: list[Row], at: int, limits: list[Decimal]) -> Iterator[str]:
    found = [(number, row) for row in rows if (number := _number(row[at])) is not None]
    if len(found) < max(len(rows) * 0.8, 1):
        return
    numbers = [number for number, _ in found]
    for limit in limits:
        for word, test in (("above", operator.gt), ("below", operator.lt)):
            yield f"Number with {name} {word} {limit}: {sum(test(it, limit) for it in numbers)}"
        if equal := numbers.count(limit):
            yield f"Number with {name} exactly {limit}: {equal}"
    yield f"Total of {name}: {_shown(sum(numbers, Decimal()))}"
    if len(found) > 1:
        yield f"Average of {name}: {_shown(sum(numbers, Decimal()) / len(numbers))}"
        for word, best in (("Highest", max(numbers)), ("Lowest", min(numbers))):
            holders = "; ".join(row[1 if at == 0 else 0] for number, row in found if number == best)
            yield f"{word} {name}: {_shown(best)} ({holders[:200]})"


def _is_running_number(cells: list[str]) -> bool:
    return len(cells) > 3 and cells == [str(it) for it in range(1, len(cells) + 1)]


def _only_number(line: str) -> str:
    found = re.findall(_NUMBER, line)
    return found[0] if len(found) == 1 else ""


def _number(cell: str) -> Decimal | None:
    """`1,234` and `1.234,5` could be read in two ways, so they count as no number."""
    found = re.fullmatch(r"[$€£]? ?(-?\d+(?:\.\d+|,\d{1,2})?) ?[$€£%]?", cell)
    return _decimal(found[1]) if found else None


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", "."))


def _shown(number: Decimal) -> str:
    return f"{round(number, 4):f}".rstrip("0").rstrip(".")
