"""Where prompts are written: several lines, history and its search, completion and safe paste."""

import re
from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult

from ferrule.contracts.errors import FerruleError, in_words
from ferrule.contracts.operations import Command, Prompt, is_command, is_shell_line
from ferrule.contracts.text import count, encodable, one_line, printable
from ferrule.tui.completion import Completion, word_at
from ferrule.tui.history import PromptHistory, Sent
from ferrule.tui.pasted_images import PastedImages

MOST_PASTE_CHARACTERS = 8 << 20
_INLINE_LINES = 12
_INLINE_CHARACTERS = 2_000
_RECALLED_TIMES = 10
"""An earlier prompt comes back to be edited, so it may be this much longer than a paste."""
_NEW_LINE = ("shift+enter", "alt+enter", "ctrl+enter", "ctrl+j")


class Editor(TextArea):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+underscore", "undo")]

    class Submitted(Message):
        def __init__(self, sent: Prompt | Command) -> None:
            super().__init__()
            self.sent = sent

    class Offered(Message):
        """The completions, or the chosen one, have changed."""

    class Refused(Message):
        def __init__(self, reason: str) -> None:
            super().__init__()
            self.reason = reason

    class KeysWanted(Message):
        pass

    class OwnEditorWanted(Message):
        pass

    def __init__(
        self,
        history: PromptHistory,
        images: PastedImages,
        complete: Callable[[str], list[Completion]],
        take_back: Callable[[], bool],
    ) -> None:
        """`take_back` withdraws a waiting prompt, if there is one."""
        super().__init__(id="editor", compact=True, highlight_cursor_line=False)
        self.cursor_blink = False
        self.match_cursor_bracket = False
        self.offers: list[Completion] = []
        self.chosen = 0
        self.before_search: Sent | None = None
        """The draft, while the text is a query for the history."""
        self._found: list[Sent] = []
        self._past = history
        self._images = images
        self._take_back = take_back
        self._last_key = ""
        self._complete = complete
        self._word = ""
        self._pastes: dict[str, str] = {}
        self._typed_bang = False
        """The first character is a `!` that came from its own key."""

    @property
    def whole(self) -> str:
        """The text, with what was pasted in place of each marker."""
        return re.sub(r"\[paste \d+: [^]]*]", lambda it: self._pastes.get(it[0], it[0]), self.text)

    @property
    def is_shell(self) -> bool:
        return self._typed_bang and not self.before_search and is_shell_line(self.whole)

    @property
    def _draft(self) -> Prompt | Command:
        return Command(self.whole) if self.is_shell else Prompt(self.whole)

    def edit(self, edit: Edit) -> EditResult:
        self._typed_bang &= edit.top != (0, 0)
        return super().edit(edit)

    def undo(self) -> None:
        self._typed_bang = False
        super().undo()

    def redo(self) -> None:
        self._typed_bang = False
        super().redo()

    def put(self, text: str, *, is_shell: bool = False) -> None:
        self.load_text(self._folded(text, _RECALLED_TIMES))
        self._typed_bang = is_shell
        self.move_cursor(self.document.end)
        self._word = self._typed_word()
        self.close_offers()

    def give_back(self, texts: list[str]) -> None:
        """Puts prompts that were not sent before the draft."""
        if self.before_search:
            self._end_search(self.before_search)
        self.put("\n".join(filter(None, [*texts, self.whole])))

    def shelve(self) -> None:
        """Empties the editor. The up arrow brings the text back."""
        self.keep_draft()
        self.before_search = None
        self.put("")

    def keep_draft(self) -> None:
        if (draft := self.before_search or self._draft).text.strip():
            self._past.add(draft)

    def paste(self, text: str) -> None:
        if len(text) > MOST_PASTE_CHARACTERS:
            limit = f"A paste may have at most {MOST_PASTE_CHARACTERS:,} characters."
            self.post_message(self.Refused(f"{limit} Save it as a file, and name that with @."))
            return
        text = encodable(text).replace("\r\n", "\n").replace("\r", "\n")
        shown = self._as_images(text) or self._folded(text)
        self.replace(shown, *self.selection, maintain_selection_offset=False)

    def offer(self, *, again: bool = False) -> None:
        word = self.text if self.before_search else self._typed_word()
        if word == self._word and not again:
            return
        self._word, self.chosen = word, 0
        if self.before_search:
            self._found = self._past.search(word)
            self.offers = [Completion(one_line(it.text, 300)) for it in self._found]
        else:
            self.offers = self._complete(word) if word else []
        self.post_message(self.Offered())

    def close_offers(self) -> None:
        self.offers = []
        self.post_message(self.Offered())

    def on_text_area_selection_changed(self) -> None:
        self.offer()

    def on_text_area_changed(self) -> None:
        self.offer()

    async def _on_paste(self, event: events.Paste) -> None:
        event.prevent_default().stop()
        self.paste(event.text)

    async def _on_key(self, event: events.Key) -> None:
        if not event.is_printable:
            self.offer()
        key, before, self._last_key = event.key, self._last_key, event.key
        if (before, key) == ("ctrl+x", "ctrl+e"):
            self.post_message(self.OwnEditorWanted())
        elif event.character == "!" and min(self.selection) == (0, 0):
            self.replace("!", *self.selection, maintain_selection_offset=False)
            self._typed_bang = True
        elif not self._used(key):
            return
        event.prevent_default().stop()

    def _used(self, key: str) -> bool:
        if self.before_search:
            return self._search_key(key, self.before_search)
        return bool(self.offers and self._completion_key(key)) or self._editing_key(key)

    def _search_key(self, key: str, draft: Sent) -> bool:
        if key in ("ctrl+r", "down", "up"):
            self._move_offer(-1 if key == "up" else 1)
        elif key in ("enter", "tab"):
            self._end_search(self._found[self.chosen] if self._found else draft)
        elif key == "escape":
            self._end_search(draft)
        elif key == "backspace":
            self.action_delete_left()
        else:
            return False
        return True

    def _end_search(self, entry: Sent) -> None:
        if self.before_search and entry is not self.before_search:
            self.keep_draft()
        self.before_search = None
        self.put(entry.text, is_shell=isinstance(entry, Command))

    def _move_offer(self, step: int) -> None:
        self.chosen = (self.chosen + step) % max(len(self.offers), 1)
        self.post_message(self.Offered())

    def _completion_key(self, key: str) -> bool:
        offer = self.offers[self.chosen]
        typed_in_full = offer.text == self._word
        if key in ("up", "down"):
            self._move_offer(1 if key == "down" else -1)
        elif key == "escape":
            self.close_offers()
        elif key == "tab" or (key == "enter" and not typed_in_full and self._word[0] != "$"):
            # `$` also starts prices and shell variables, so only Tab completes it.
            line, column = self.cursor_location
            start = (line, column - len(self._word))
            self.replace(f"{offer.text} ", start, (line, column), maintain_selection_offset=False)
            self.offer()
        else:
            return False
        return True

    def _editing_key(self, key: str) -> bool:
        here = self.cursor_location
        if key == "enter" and self.get_text_range((here[0], 0), here).endswith("\\"):
            self.action_delete_left()
            self.insert("\n")
        elif key == "enter":
            if text := self.whole.rstrip().lstrip("\n"):
                prompt = Prompt(text, images=self._images.named_in(text))
                self.post_message(self.Submitted(Command(text) if self.is_shell else prompt))
                self.shelve()
        elif key in _NEW_LINE:
            self.replace("\n", *self.selection, maintain_selection_offset=False)
        elif key == "backspace":
            # As a binding it would run after keys that were typed later.
            self.action_delete_left()
        elif key == "question_mark" and not self.text:
            self.post_message(self.KeysWanted())
        elif key == "ctrl+r":
            self.before_search = self._draft
            self.put("")
            self.offer(again=True)
        elif key == "up" and self.navigator.is_first_wrapped_line(here):
            self._recall(1)
        elif key == "down" and self.navigator.is_last_wrapped_line(here):
            self._recall(-1)
        else:
            # With nothing to cut, ctrl+x only begins ctrl+x ctrl+e.
            return key == "ctrl+x" and self.selection.is_empty
        return True

    def _recall(self, back: int) -> None:
        if back > 0 and self._take_back():
            return
        if (entry := self._past.step(back, self._draft)) is not None:
            self.put(entry.text, is_shell=isinstance(entry, Command))

    def _as_images(self, pasted: str) -> str | None:
        """In a command, a path is an argument."""
        if self._typed_bang or self.before_search or is_command(self.text):
            return None
        try:
            return self._images.markers(pasted)
        except (FerruleError, OSError) as error:
            self.post_message(self.Refused(f"{in_words(error)} Only its path is in the message."))
            return None

    def _typed_word(self) -> str:
        return word_at(self.get_text_range((0, 0), self.cursor_location))

    def _folded(self, text: str, times: int = 1) -> str:
        """Long text, and text that a terminal would obey, stands in the editor as a marker."""
        lines = text.count("\n") + 1
        short = lines <= _INLINE_LINES * times and len(text) <= _INLINE_CHARACTERS * times
        if short and printable(text) == text:
            return text
        size = count(lines, "line") if lines > 1 else count(len(text), "character")
        known = (marker for marker, pasted in self._pastes.items() if pasted == text)
        marker = next(known, f"[paste {len(self._pastes) + 1}: {size}]")
        self._pastes[marker] = text
        return marker
