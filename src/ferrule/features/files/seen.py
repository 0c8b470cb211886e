"""What the model has seen of each file, and the writes that would destroy anything else.

A record counts only while its call is in the conversation. So a compaction drops it as a rewind
does, and a read in the same reply as the write does not count yet.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule.contracts.details import FileChange, FilePage
from ferrule.contracts.errors import ToolError
from ferrule.contracts.events import Recorded
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Note, ToolResult
from ferrule.features.files.encoding import is_binary
from ferrule.system.disk.files import make_private
from ferrule.system.secrets.redact import MARK, Redactor

_FEATURE = "seen"
_MOST_COPIED = 200_000
_MOST_DIFFERENCE = 3_000
_MOST_COMPARED_LINES = 2_000


def version_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


class _Sight(Struct, frozen=True):
    call: str
    file: str
    """A digest of its real path, which neither redaction nor an odd name can alter."""
    what: FilePage | FileChange


class Seen:
    def __init__(self, session: SessionContext, redact: Redactor) -> None:
        self._session = session
        self._redact = redact
        self._copies = session.scratch.with_name("seen")

    def record(self, call_id: str, path: Path, what: FilePage | FileChange) -> None:
        sight = _Sight(call_id, version_of(bytes(path)), what)
        self._session.emit(Recorded(_FEATURE, msgspec.to_builtins(sight)))

    def keep_copy(self, content: bytes) -> None:
        """To show later what has changed. Without it, a refusal only lacks the difference."""
        copy = self._copies / version_of(content)
        with suppress(OSError):
            if len(content) <= _MOST_COPIED and not copy.exists():
                make_private(self._copies)
                copy.touch(0o600)
                copy.write_bytes(self._redact(_text(content)).encode())

    def check_replacing(self, path: Path, name: str, before: bytes | None, after: bytes) -> None:
        if not before or before == after:
            return
        if is_binary(before):
            raise ToolError(
                f"Refused: {name} exists and is binary, so you cannot have seen what "
                "this would destroy. Choose another name, or remove it with run_shell first."
            )
        file, version = version_of(bytes(path)), version_of(before)
        sights = [it.what for it in self._sights() if it.file == file]
        whole, unread_from = _known(sights)
        if version not in whole:
            raise ToolError(self._why_unseen(name, before, whole, unread_from.get(version)))
        if whole[version] and (line := self._lost_hidden_line(before, after)):
            raise ToolError(
                f"Refused: line {line} of {name} holds a value that is hidden from you, and this "
                "would destroy it. Use edit_file on the other text."
            )

    def check_marks(self, name: str, before: bytes | None, after: bytes) -> None:
        """The mark may be written as a word, but only where it cannot stand for anything."""
        if MARK.encode() not in after:
            return
        old, new = _text(before or b""), _text(after)
        hidden_before, hidden_after = (
            self._redact(it).count(MARK) - it.count(MARK) for it in (old, new)
        )
        is_added = new.count(MARK) > old.count(MARK)
        if hidden_after < hidden_before or (is_added and (hidden_before or self._has_met_mark())):
            raise ToolError(
                f"Refused: this would put the redaction mark into {name}, where it stands for a "
                "value that is hidden from you. Use edit_file on other text and leave the value "
                "alone, or copy the file with run_shell and edit the copy."
            )

    def _sights(self) -> Iterator[_Sight]:
        messages = self._session.messages
        made = {call.id for message in messages for call in message.calls}
        answered = {
            part.call_id
            for message in messages
            for part in message.parts
            if isinstance(part, ToolResult) and not part.is_error
        }
        for data in self._session.recorded(_FEATURE):
            if data["call"] in made:
                sight = msgspec.convert(data, _Sight)
                if sight.call in answered or isinstance(sight.what, FileChange):
                    yield sight

    def _has_met_mark(self) -> bool:
        """Whether the model was shown a mark, other than in a file that really holds it."""
        plain = {
            it.call for it in self._sights() if isinstance(it.what, FilePage) and not it.what.hides
        }
        return any(
            MARK in part.text
            for message in self._session.messages
            for part in message.parts
            if isinstance(part, Note)
            or (isinstance(part, ToolResult) and part.call_id not in plain)
        )

    def _lost_hidden_line(self, before: bytes, after: bytes) -> int | None:
        old, kept = _text(before), set(_text(after).split("\n"))
        pairs = enumerate(zip(old.split("\n"), self._redact(old).split("\n"), strict=False), 1)
        return next((at for at, (line, shown) in pairs if line != shown and line not in kept), None)

    def _why_unseen(
        self, name: str, content: bytes, whole: dict[str, bool], unread_from: int | None
    ) -> str:
        if unread_from:
            return (
                f"Refused: you have read only a part of {name}, and this would destroy the rest. "
                f"Use edit_file, or first read on with offset={unread_from}."
            )
        if whole:
            return (
                f"Refused: {name} has changed since you saw it, and this would undo that. "
                f"Use edit_file, or read it again first.{self._difference([*whole][-1], content)}"
            )
        return (
            f"Refused: {name} exists, and its present text is not in this conversation. "
            "Read it with read_file first, or use edit_file, or choose another name."
        )

    def _difference(self, version: str, content: bytes) -> str:
        import difflib

        copy = self._copies / version
        if len(content) > 2 * _MOST_COPIED or not copy.is_file():
            return ""
        old, new = _text(copy.read_bytes()), self._redact(_text(content))
        lines = list(difflib.unified_diff(*_differing(old, new), n=0, lineterm=""))[2:]
        text = "\n".join(line for line in lines if not line.startswith("@@"))
        if len(text) > _MOST_DIFFERENCE:
            text = f"{text[:_MOST_DIFFERENCE]}\n[There are more changes.]"
        return f" Lines that were removed (-) and added (+):\n{text}" if text else ""


def _known(sights: list[FilePage | FileChange]) -> tuple[dict[str, bool], dict[str, int]]:
    """The versions seen whole, with whether values were hidden, and where the others go on."""
    whole: dict[str, bool] = {}
    unread_from: dict[str, int] = {}
    pages: defaultdict[str, list[FilePage]] = defaultdict(list)
    for what in sights:
        if isinstance(what, FilePage):
            pages[what.version].append(what)
            if line := _first_unread(pages[what.version]):
                unread_from[what.version] = line
            else:
                hides = any(page.hides for page in pages[what.version])
                whole[what.version] = whole.pop(what.version, True) and hides
        elif not what.edited or what.edited in whole:
            whole.pop(what.version, None)
            whole[what.version] = whole.get(what.edited, False)
    return whole, unread_from


def _first_unread(pages: list[FilePage]) -> int | None:
    reached = 1
    for page in sorted(pages, key=lambda page: page.first):
        if page.first > reached:
            break
        if page.following is None:
            return None
        reached = max(reached, page.following)
    return reached


def _differing(old: str, new: str) -> tuple[list[str], list[str]]:
    """Without the lines that both begin and end with, since comparing takes quadratic time."""
    one, other = old.split("\n"), new.split("\n")
    for _ in range(2):
        while one and other and one[-1] == other[-1]:
            del one[-1], other[-1]
        one.reverse()
        other.reverse()
    if max(len(one), len(other)) <= _MOST_COMPARED_LINES:
        return one, other
    shared = set(one) & set(other)
    one, other = ([it for it in lines if it not in shared] for lines in (one, other))
    return one[:_MOST_COMPARED_LINES], other[:_MOST_COMPARED_LINES]


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
