"""The fields of a question's form, which is a flat JSON Schema object."""

import math
from functools import partial
from typing import Any, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Input, TextArea

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line, printable
from ferrule.tui import lines as ln
from ferrule.tui.pager import Pager

T = TypeVar("T")

_STEPS = {"up": -1, "left": -1, "down": 1, "right": 1}


class Options(Pager, can_focus=True):
    """Boxes to tick, or with `several` off, one to choose."""

    def __init__(self, options: list[tuple[Any, str]], ticked: list[Any], *, several: bool) -> None:
        super().__init__(self._rows)
        self._options = options
        self.several = several
        self._ticked = {index for index, (value, _) in enumerate(options) if value in ticked}
        self._cursor = min(self._ticked, default=0) if not several else 0

    @property
    def values(self) -> list[Any]:
        return [self._options[index][0] for index in sorted(self._ticked)]

    def on_key(self, event: events.Key) -> None:
        everything = set(range(len(self._options)))
        if step := _STEPS.get(event.key):
            self._cursor = (self._cursor + step) % max(len(everything), 1)
            self._ticked = self._ticked if self.several else {self._cursor}
        elif event.key == "space" and everything:
            self._ticked = self._ticked ^ {self._cursor} if self.several else {self._cursor}
        elif event.key == "asterisk" and self.several:
            self._ticked = set() if self._ticked == everything else everything
        else:
            return
        event.prevent_default().stop()
        self.redraw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        self.redraw()

    def _rows(self, width: int) -> ln.Lines:
        total, rows = len(self._options), max(self.app.size.height // 4 - 1, 3)
        if total <= rows and not self.several:
            line = Text(" ").join(map(self._option, range(total)))
            if line.cell_len <= width:
                return [line]
        first = max(min(self._cursor - rows // 2, total - rows), 0)
        lines = [ln.clip(self._option(it), width) for it in range(first, total)[:rows]]
        if total > rows:
            tally = f"{total - rows} more (↑↓), {len(self._ticked)} of {total} chosen"
            lines[-1] = ln.spread(lines[-1], Text(tally, ln.MUTED), min(width, 76))
        return lines

    def _option(self, index: int) -> Text:
        active, ticked = self.has_focus and index == self._cursor, index in self._ticked
        mark = (("[ ] ", "[x] ") if self.several else ("( ) ", "(•) "))[ticked]
        return Text.assemble(
            ("❯ " if active else "  ", ln.KEY),
            (mark, ln.GOOD if ticked else ln.MUTED),
            ln.row(self._options[index][1]),
        )


Typed = Input | TextArea
Field = Typed | Options


class Form(VerticalScroll, can_focus=False):
    def __init__(self, schema: Json) -> None:
        super().__init__()
        self._specs: dict[str, Json] = {
            name: _only(dict, spec) for name, spec in _only(dict, schema.get("properties")).items()
        }
        self._required = _only(list, schema.get("required"))
        self.fields = {name: _field(spec) for name, spec in self._specs.items()}
        self._first_text = self.document.text if self.document else ""

    @property
    def document(self) -> TextArea | None:
        """The field of a form that is only a text to edit."""
        field = next(iter(self.fields.values()), None)
        return field if isinstance(field, TextArea) and len(self.fields) == 1 else None

    @property
    def edited_text(self) -> str:
        area = self.document
        return area.text if area and area.text != self._first_text else ""

    def compose(self) -> ComposeResult:
        if self.document:
            yield self.document
            return
        for name, field in self.fields.items():
            about = _only(str, self._specs[name].get("description"))
            needed = " (required)" if name in self._required else ""
            label = Text.assemble(
                ln.row(self._title(name), "bold"), (needed, ln.MUTED), "  ", ln.row(about, ln.MUTED)
            )
            yield Pager(partial(ln.wrap, label))
            yield field

    def values(self) -> Json:
        """Raises `FerruleError` for the first field that is wrong, and moves to it."""
        values: Json = {}
        for name, field in self.fields.items():
            try:
                if (value := _value(self._specs[name], field)) is not None:
                    _check(self._specs[name], values.setdefault(name, value))
                elif name in self._required:
                    raise ValueError("this is required")
            except ValueError as error:
                field.focus()
                raise FerruleError(f"{self._title(name)}: {error}.") from None
        return values

    def _title(self, name: str) -> str:
        return str(self._specs[name].get("title") or name)


def _only(kind: type[T], value: object) -> T:
    """A server wrote the schema, so any part of it may have the wrong type."""
    return value if isinstance(value, kind) else kind()


def _field(spec: Json) -> Field:
    default = spec.get("default")
    if spec.get("type") == "boolean":
        return Options([(True, "Yes"), (False, "No")], [bool(default)], several=False)
    if spec.get("type") == "array":
        return Options(_options(_only(dict, spec.get("items"))), _only(list, default), several=True)
    if options := _options(spec):
        return Options(options, [default], several=False)
    text = "" if default is None else printable(str(default))
    if spec.get("format") == "markdown":
        area = TextArea(text, compact=True, highlight_cursor_line=False)
        area.cursor_blink = False
        return area
    is_secret = spec.get("writeOnly") is True
    return Input(text, placeholder="…", password=is_secret, compact=True, select_on_focus=False)


def _options(spec: Json) -> list[tuple[Any, str]]:
    if titled := [_only(dict, it) for it in _only(list, spec.get("oneOf") or spec.get("anyOf"))]:
        return [(it.get("const"), str(it.get("title", it.get("const")))) for it in titled]
    values = _only(list, spec.get("enum"))
    names = dict(zip(map(str, values), _only(list, spec.get("enumNames")), strict=False))
    return [(value, str(names.get(str(value), value))) for value in values]


def _value(spec: Json, field: Field) -> Any:
    kind = spec.get("type")
    if isinstance(field, Options):
        return field.values if kind == "array" else next(iter(field.values), None)
    if isinstance(field, TextArea):
        return field.text.strip() or None
    if not field.value.strip():
        return None
    if kind not in ("integer", "number"):
        return field.value
    try:
        number = int(field.value) if kind == "integer" else float(field.value)
        if math.isfinite(number):
            return number
    except (ValueError, OverflowError):
        pass
    raise ValueError("give a whole number" if kind == "integer" else "give a number")


def _check(spec: Json, value: Any) -> None:
    import jsonschema_rs

    try:
        validator = jsonschema_rs.validator_for(spec, validate_formats=True, offline=True)
    except ValueError:
        return  # The user cannot mend a broken schema, and should still be able to answer.
    for error in validator.iter_errors(value):
        raise ValueError(one_line(error.message, 200))
