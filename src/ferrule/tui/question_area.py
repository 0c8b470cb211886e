"""Holds a session's oldest open question above the editor, and decides which has the keys."""

import time
from collections.abc import Callable, Mapping

from textual import events
from textual.containers import VerticalGroup

from ferrule.contracts.events import Question
from ferrule.contracts.operations import Answer
from ferrule.tui.editor import Editor
from ferrule.tui.question import QUIET_SECONDS, QuestionPanel


class QuestionArea(VerticalGroup):
    def __init__(self, editor: Editor, answer: Callable[[Answer], None]) -> None:
        super().__init__()
        self.panel: QuestionPanel | None = None
        self._editor = editor
        self._answer = answer
        self._quiet_since: float | None = None
        """None once the question has had the keys, or the user has chosen where they go."""

    async def show(self, questions: Mapping[str, Question], rows: int) -> None:
        if self.panel and self.panel.name not in questions:
            self.screen.set_focus(self._editor)
            panel, self.panel = self.panel, None
            await panel.remove()
        if self.panel is None and questions:
            self.panel = QuestionPanel(*next(iter(questions.items())), self._answered)
            await self.mount(self.panel)
            self.await_quiet()
            if not (self.app.app_focus and self.screen.is_current):
                self.app.bell()
        if self.panel is None:
            return
        self.panel.fit(rows)
        if self._quiet_since is None:
            return
        if self._editor.text or not self.screen.is_current:
            self.await_quiet()
        elif time.monotonic() - self._quiet_since > QUIET_SECONDS:
            self._quiet_since = None
            self.panel.take_keys()

    def await_quiet(self) -> None:
        """The question takes the keys after the next pause."""
        self._quiet_since = time.monotonic()

    def intercept(self, event: events.Key | events.Paste) -> bool:
        """Sees input before any widget does, and says whether it is used up.

        Text that answers nothing moves the focus at once, so that no later letter of it can answer.
        """
        if self._quiet_since is not None:
            self.await_quiet()
        if self.panel is None or event.is_forwarded:
            return False
        if not (self.screen.is_current and self.screen.focused is self.panel):
            return False
        if isinstance(event, events.Key):
            if not event.is_printable:
                return False
            if self.panel.take(event.character or ""):
                return True
        self.screen.set_focus(self._editor)
        return False

    def switch(self) -> None:
        self._quiet_since = None
        if self.panel and self._editor.has_focus:
            self.panel.take_keys()
        else:
            self.screen.set_focus(self._editor)

    def _answered(self, answer: Answer) -> None:
        self.screen.set_focus(self._editor)
        self._answer(answer)
