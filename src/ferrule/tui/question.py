"""One widget for every kind of question: what will run or change, and its answers."""

from collections.abc import Callable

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
from ferrule.tui.answers import OWN_WORDS, Answers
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
    "key": "Key",
}
_STEPS = {"up": -1, "left": -1, "down": 1, "right": 1}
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
        self._answers = Answers(question)
        self._picked = ""
        self._timer: Timer | None = None
        self._title = Pager(lambda width: ln.wrap(ln.safe(question.title, "bold"), width), id="ask")
        self._form = Form(question.form) if question.form else None
        self._reason = Input(placeholder="Tell the model why, or what to do instead", compact=True)
        self._reason.display = False
        self._more = Pager(self._more_lines)
        self._choices = Pager(self._choice_lines, id="choices")
        self._fault = ""
        self._words_went = False

    def compose(self) -> ComposeResult:
        yield from (self._title, self.body, self._more)
        if self._form:
            yield self._form
        yield from (self._reason, self._choices)

    @property
    def unsent(self) -> str:
        """What the user wrote here, if no answer took it along."""
        edited = self._form.edited_text if self._form else ""
        return "" if self._words_went else edited or self._reason.value.strip()

    def take_keys(self) -> None:
        self._answers.marked = ""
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
        self.border_subtitle = "its key, or ↓ and enter" if self.has_focus else ""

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
        if text in self._answers.keys:
            self._picked = self._answers.marked = text
            self._timer = self.set_timer(ALONE_SECONDS, self._confirm_pick)
        elif not self._give(text):
            self._typed(text)
        return True

    def on_click(self, event: events.Click) -> None:
        # The second half of a double click would land on the next question.
        if event.chain == 1:
            self._give(event.style.meta.get("key", ""))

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
        elif key == "enter":
            self._give(self._answers.marked)
        elif key in _STEPS:
            self._answers.move(_STEPS[key])
            self._choices.redraw()
        else:
            return
        event.prevent_default().stop()

    def _give(self, key: str) -> bool:
        """False if the key is no answer."""
        if key in self._answers.keys:
            self._choose(key)
        elif key == OWN_WORDS and self._answers.takes_words:
            self._reason.display = True
            self.screen.set_focus(self._reason)
        else:
            return False
        return True

    def _drop_pick(self) -> str:
        if self._timer:
            self._timer.stop()
        picked, self._picked = self._picked, ""
        if picked:
            self._answers.marked = ""
        return picked

    def _confirm_pick(self) -> None:
        picked, self._picked = self._picked, ""
        if picked:
            self._choose(picked)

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
            self.answered, self._words_went = True, bool(reason or values)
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
        focused = self.screen.focused
        if focused is None or self not in focused.ancestors_with_self:
            return lines + self._answers.waiting_lines(width)
        if isinstance(focused, Typed):
            return lines + ln.keys(self._typing_keys(focused), width, "")
        if isinstance(focused, Options):
            moves = [("space", "tick"), ("*", "all")] if focused.several else [("←→", "choose")]
            return lines + self._answers.lines(width, [*moves, ("tab", "next")])
        return lines + self._answers.lines(width)

    def _typing_keys(self, field: Typed) -> list[tuple[str, str]]:
        if field is self._reason:
            return [("enter", "Send"), ("esc", "Back")]
        if isinstance(field, TextArea):
            return [("tab", "Done"), ("ctrl+g", "Open in your editor")]
        return [("enter", "Next")]
