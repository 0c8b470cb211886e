"""One widget for every kind of question: what will run or change, and its answers."""

from collections.abc import Callable, Iterable

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.timer import Timer
from textual.widgets import Input, TextArea

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Question
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import count
from ferrule.tui import lines as ln
from ferrule.tui.blocks import block_lines
from ferrule.tui.form import Form, Options, Typed
from ferrule.tui.pager import Pager

ALONE_SECONDS = 0.4
"""A letter answers only if no key follows it for this long. Otherwise it began a word."""

_NAMES = {
    "permission": "Permission",
    "trust": "Workspace trust",
    "approval": "Approval",
    "elicitation": "A server asks",
    "install": "Catalog",
    "choice": "Question",
    "plan": "Plan",
}
_REASON_KEY = "r"
_REASONS = {
    "permission": "No, and say why",
    "plan": "Say what to change",
    "choice": "Write your own answer",
}
_SHORT_LABEL = 20
_FRAME_ROWS = 3
"""The border, and the gap under the title."""


class QuestionPanel(Vertical, can_focus=True):
    """It has the keys only after Tab, and gives them up at the first sign of typing."""

    FOCUS_ON_CLICK = False

    def __init__(
        self,
        name: str,
        question: Question,
        answer: Callable[[Answer], None],
        typed: Callable[[str], None],
    ) -> None:
        """`typed` gets text that was no answer, and must move the focus away."""
        super().__init__(name=name)
        self.question = question
        self.answered = False
        exact = question.kind != "plan"
        self.body = Pager(lambda width: block_lines(question.blocks, width, exact=exact), id="body")
        self.border_title = _NAMES[question.kind]
        self._answer = answer
        self._typed = typed
        self._picked = ""
        self._timer: Timer | None = None
        self._title = Pager(lambda width: ln.wrap(ln.safe(question.title, "bold"), width), id="ask")
        self._form = Form(question.form) if question.form else None
        self._reason = Input(placeholder="Tell the model why, or what to do instead", compact=True)
        self._reason.display = False
        self._more = Pager(self._more_lines)
        self._choices = Pager(self._choice_lines, id="choices")
        self._fault = ""

    def compose(self) -> ComposeResult:
        yield from (self._title, self.body, self._more)
        if self._form:
            yield self._form
        yield from (self._reason, self._choices)

    def take_keys(self) -> None:
        self.screen.set_focus(next(iter(self._form.fields.values()), self) if self._form else self)
        self._choices.redraw()

    def fit(self, rows: int) -> None:
        """The details scroll, so that the title and the choices always show."""
        parts = (self._title, self._more, self._reason, self._choices)
        rows -= sum(part.outer_size.height for part in parts) + _FRAME_ROWS
        if self._form:
            self._form.styles.max_height = max(rows - min(len(self.body.lines), rows // 3), 2)
            rows -= self._form.outer_size.height
        self.body.styles.max_height = max(rows, 1)
        self._more.redraw()
        self._choices.redraw()

    def intercept(self, event: events.Key | events.Paste) -> bool:
        """Sees input while it has the keys, before any widget does. True if that used it up."""
        picked, focused = self._drop_pick(), self.screen.focused
        if isinstance(focused, Typed):
            return False
        if isinstance(event, events.Paste):
            self._typed(picked)
            return False
        if picked and event.key == "enter":
            self._choose(picked)
            return True
        ticks = isinstance(focused, Options) and event.key in ("space", "asterisk") and not picked
        if ticks or not event.is_printable:
            return False
        text = picked + (event.character or "")
        if self._is_choice(text):
            self._picked = text
            self._timer = self.set_timer(ALONE_SECONDS, self._confirm_pick)
        elif text == _REASON_KEY and self._takes_reason:
            self._ask_reason()
        else:
            self._typed(text)
        return True

    def on_click(self, event: events.Click) -> None:
        # The second half of a double click would land on the next question.
        key = event.style.meta.get("key", "") if event.chain == 1 else ""
        if self._is_choice(key):
            self._choose(key)
        elif key == _REASON_KEY and self._takes_reason:
            self._ask_reason()

    def decline(self) -> None:
        self._choose("n")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if event.input is self._reason:
            self._choose("n", event.value.strip())
        else:
            self._next_field()

    def on_key(self, event: events.Key) -> None:
        key, focused = event.key, self.screen.focused
        if key == "escape" and self._reason.display:
            self._reason.display = False
            self.focus()
        elif key == "escape" and isinstance(focused, TextArea):
            self.focus()  # To interrupt would throw the edits away.
        elif key == "tab" and focused is not self:
            self._next_field()
        elif isinstance(focused, Typed):
            return
        elif key == "enter" and focused is not self:
            self._next_field()
        elif key in ("up", "down"):
            self.body.move(1 if key == "down" else -1)
        else:
            return
        event.prevent_default().stop()

    @property
    def _takes_reason(self) -> bool:
        question = self.question
        if question.form or (question.kind == "choice" and question.user_only):
            return False  # No model would hear it.
        return question.kind in _REASONS and not self._is_choice(_REASON_KEY)

    def _is_choice(self, key: str) -> bool:
        return any(choice.key == key for choice in self.question.choices)

    def _drop_pick(self) -> str:
        if self._timer:
            self._timer.stop()
        picked, self._picked = self._picked, ""
        return picked

    def _confirm_pick(self) -> None:
        picked, self._picked = self._picked, ""
        if picked:
            self._choose(picked)

    def _ask_reason(self) -> None:
        self._reason.display = True
        self.screen.set_focus(self._reason)

    def _next_field(self) -> None:
        fields = [*(self._form.fields.values() if self._form else ()), self]
        after = (index + 1 for index, field in enumerate(fields[:-1]) if field.has_focus)
        self.screen.set_focus(fields[next(after, -1)])

    def _choose(self, key: str, reason: str = "") -> None:
        try:
            values = self._form.values() if self._form and key != "n" else None
        except FerruleError as error:
            self._fault = str(error)
            return
        if not self.answered:
            self.answered = True
            self._answer(Answer(self.name or "", key, reason, values))

    def _more_lines(self, width: int) -> ln.Lines:
        above, below = self.body.top, self.body.below
        more = f"{count(below, 'more line')} below" if below else f"{count(above, 'line')} above"
        scrolls = bool(self.body.size.height and (above or below))
        line = Text(f"⋮ {more} (pgup, pgdn)", ln.WARNING) if scrolls else Text()
        return [line] if self.question.blocks else []

    def _choice_lines(self, width: int) -> ln.Lines:
        lines = [Text()] if self._form else []
        lines += ln.wrap(ln.safe(self._fault, ln.BAD), width) if self._fault else []
        pairs = [(choice.key, choice.label) for choice in self.question.choices]
        pairs += [(_REASON_KEY, _REASONS[self.question.kind])] if self._takes_reason else []
        draw = _listed if self.question.kind == "choice" else ln.keys
        if draw is ln.keys and len(ln.keys(pairs, width - len("tab to answer:   "))) > 1:
            # The short answers stay together, and a long one follows them.
            pairs.sort(key=lambda pair: len(pair[1]) > _SHORT_LABEL)
        focused = self.screen.focused
        if focused is None or self not in focused.ancestors_with_self:
            return lines + draw([("tab", "to answer:"), *pairs], width, ln.MUTED)
        if self._picked:
            lines += ln.keys([pair for pair in pairs if pair[0] == self._picked], width, "reverse")
            return lines
        if focused is self._reason:
            pairs = [("enter", "Send"), ("esc", "Back")]
        elif isinstance(focused, TextArea):
            pairs = [("tab", "Done"), ("ctrl+g", "Open in your editor")]
        elif isinstance(focused, Input):
            pairs = [("enter", "Next")]
        elif isinstance(focused, Options):
            moves = [("space", "tick"), ("*", "all")] if focused.several else [("←→", "choose")]
            pairs += [*moves, ("tab", "next")]
        return lines + draw(pairs, width, "")


def _listed(pairs: Iterable[tuple[str, str]], width: int, style: str) -> ln.Lines:
    return [line for pair in pairs for line in ln.keys([pair], width, style)]
