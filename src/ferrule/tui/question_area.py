"""Holds a session's oldest open question above the editor, which keeps the keys until Tab."""

from collections.abc import Callable, Mapping

from textual import events
from textual.containers import VerticalGroup

from ferrule.contracts.events import Question
from ferrule.contracts.operations import Answer
from ferrule.tui.editor import Editor
from ferrule.tui.question import QuestionPanel


class QuestionArea(VerticalGroup):
    def __init__(self, editor: Editor, answer: Callable[[Answer], None]) -> None:
        super().__init__()
        self.panel: QuestionPanel | None = None
        self._editor = editor
        self._answer = answer

    async def show(self, questions: Mapping[str, Question], rows: int) -> None:
        if self.panel and self.panel.name not in questions:
            self.screen.set_focus(self._editor)
            panel, self.panel = self.panel, None
            if panel.unsent:
                self._editor.give_back([panel.unsent])
            await panel.remove()
        if self.panel is None and questions:
            panel = QuestionPanel(*next(iter(questions.items())), self._answered, self._typed)
            await self.mount(panel)
            self.panel = panel
            if panel.question.kind == "plan" and panel.question.form:
                panel.take_keys()  # The user has just asked to edit it.
            if not (self.app.app_focus and self.screen.is_current):
                self.app.bell()
        if self.panel:
            self.panel.fit(rows)

    def intercept(self, event: events.Key | events.Paste) -> bool:
        """Takes the Tab that leads to a question. As a binding it would run after later keys."""
        editing = self.screen.is_current and self.screen.focused is self._editor
        is_tab = isinstance(event, events.Key) and event.key == "tab"
        if not (self.panel and editing and is_tab) or self._editor.offers:
            return False
        self.panel.take_keys()
        return True

    def _typed(self, text: str) -> None:
        self.screen.set_focus(self._editor)
        for character in text:
            self._editor.post_message(events.Key(character, character))

    def _answered(self, answer: Answer) -> None:
        self.screen.set_focus(self._editor)
        self._answer(answer)
