"""The editor between its two rules, which name the session and the mode."""

from rich.text import Text
from textual.containers import Horizontal
from textual.widgets import Static

from ferrule.app import SessionState
from ferrule.tui import lines as ln
from ferrule.tui import modes
from ferrule.tui.editor import Editor


class PromptBox(Horizontal):
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._mark = Static("❯", id="mark")
        self._shown: tuple[str, ...] = ()
        super().__init__(self._mark, editor)

    def show(self, state: SessionState | None, invitation: str) -> None:
        editor = self._editor
        mode, title = (modes.mode_of(state), state.title) if state else ("", "")
        foot = f"{mode}: {modes.MEANINGS[mode]} (shift+tab)" if mode in modes.MEANINGS else ""
        mark = "$" if editor.is_shell else "❯"
        if editor.before_search:
            mark, invitation, mode = "?", "Search your earlier prompts", "search"
            found = "enter takes it · ctrl+r older"
            foot = f"{found if editor.offers else 'No earlier prompt matches'} · esc cancels"
        editor.placeholder = invitation
        if self._shown != (shown := (mark, mode, foot, title)):
            self._shown = shown
            self._mark.update(mark)
            self.set_classes(mode)
            self.border_title, self.border_subtitle = _on_a_rule(title), _on_a_rule(foot)


def _on_a_rule(text: str) -> Text:
    return Text.assemble(" ", ln.row(text), " ") if text else Text()
