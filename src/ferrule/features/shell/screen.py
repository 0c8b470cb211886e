"""Turns a command's output into the text that a terminal would finally show."""

import codecs
import re

_OPEN_LINES = 200
"""A program can move back over so many lines. Earlier ones are final."""
_LONGEST_LINE = 1 << 16
_LONGEST_SEQUENCE = 2_048

_CONTROL = re.compile(
    r"\x1b\[(?P<numbers>[0-?]*+)[ -/]*+(?P<action>[@-~])"
    r"|\x1b[\]P_^][^\x07\x1b\n]*+(?:\x07|\x1b\\)|\x1b[ -/]*+[0-Z\\`-~]|[\r\n\b\x07]"
)
_UNFINISHED = re.compile(r"\x1b(\[[0-?]*+[ -/]*+|[\]P_^][^\x07\x1b\n]*+\x1b?|[ -/]*+)\Z")
_COLOUR = re.compile(r"\x1b\[[\d;:]*+m")


class Screen:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._lines = [""]
        self._row = 0
        self._column = 0

    def feed(self, data: bytes) -> str:
        """Gives the text that can no longer change. No data means the end, and gives the rest."""
        text = self._held + self._decoder.decode(data, final=not data)
        cut = data and _UNFINISHED.search(text, max(len(text) - _LONGEST_SEQUENCE, 0))
        text, self._held = (text[: cut.start()], cut[0]) if cut else (text, "")
        text = _COLOUR.sub("", text) if "\x1b" in text else text
        self._play(text.replace("\r\n", "\n") if "\r" in text else text)
        return self._settled() if data else self.flush()

    def flush(self) -> str:
        """Gives all that is still open, which a program can then no longer go back to."""
        rest, self._lines, self._row, self._column = "\n".join(self._lines), [""], 0, 0
        return rest

    def open_text(self) -> str:
        return "\n".join(self._lines)

    def _play(self, text: str) -> None:
        at_end = (self._row, self._column) == (len(self._lines) - 1, len(self._lines[-1]))
        if at_end and not any(it in text for it in "\x1b\r\b\x07"):
            self._lines[-1:] = (self._lines[-1] + text).split("\n")
            self._row, self._column = len(self._lines) - 1, len(self._lines[-1])
            return
        position = 0
        for control in _CONTROL.finditer(text):
            self._write(text[position : control.start()])
            self._act(control["action"] or control[0], control["numbers"] or "")
            position = control.end()
        self._write(text[position:])

    def _write(self, text: str) -> None:
        if text:
            line, end = self._lines[self._row], self._column + len(text)
            self._lines[self._row] = line[: self._column].ljust(self._column) + text + line[end:]
            self._column = end

    def _act(self, action: str, numbers: str) -> None:
        given = int(numbers) if numbers.isdecimal() and len(numbers) < 4 else 0
        steps, line = max(given, 1), self._lines[self._row]
        if action in ("\n", "B", "E"):
            self._row = min(self._row + steps, len(self._lines))
            self._lines += [""] if self._row == len(self._lines) else []
        elif action in ("A", "F"):
            self._row = max(self._row - steps, 0)
        elif action in ("C", "D", "\b", "G"):
            moved = self._column + (steps if action == "C" else -steps)
            self._column = steps - 1 if action == "G" else max(moved, 0)
        elif action == "K":
            kept = line[self._column :].rjust(len(line)) if given == 1 else ""
            self._lines[self._row] = kept if given else line[: self._column]
        elif action == "J" and not given:
            self._lines[self._row :] = [line[: self._column]]
        if action in ("\r", "\n", "E", "F"):
            self._column = 0

    def _settled(self) -> str:
        final = max(min(len(self._lines) - _OPEN_LINES, self._row), 0)
        text = "\n".join([*self._lines[:final], ""])
        del self._lines[:final]
        self._row -= final
        return text + self.flush() if sum(map(len, self._lines)) > _LONGEST_LINE else text
