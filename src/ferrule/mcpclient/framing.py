"""Finds JSON-RPC messages in a server's stdout, among whatever else it prints there."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from ferrule.contracts.messages import Json
from ferrule.mcpclient.limits import MAX_NESTING, Trimmer

_MOST_FALSE_STARTS = 32
"""In one line. Each costs a pass over the rest of it."""


class Framer:
    """Takes batches, messages with no newline between or after them, and ones glued to a banner."""

    def __init__(self, noise: Callable[[str], None]) -> None:
        self._noise = noise
        self._trimmer = Trimmer(b"\n")
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[Json]:
        """The messages of the lines that are now whole. May raise `TooLarge`."""
        data = self._trimmer.feed(data)
        end = data.rfind(b"\n") + 1
        self._pending += data[: end or None]
        if not end:
            return []
        lines, self._pending = self._pending, bytearray(data[end:])
        if message := _one_message(lines):
            return [message]
        text = _decode(lines)
        messages: list[Json] = []
        position = 0
        # Lines that cannot hold a message go to the log together, so that a flood is cheap.
        while (clue := text.find('"jsonrpc"', position)) >= 0:
            start, stop = text.rfind("\n", 0, clue) + 1, text.index("\n", clue)
            self._say(text[position:start])
            messages += self._scan(text[start:stop], whole=True)[0]
            position = stop + 1
        self._say(text[position:])
        return messages

    @property
    def may_hold_message(self) -> bool:
        return b"}" in self._pending[-4096:]

    def pause(self) -> list[Json]:
        """The stream has gone quiet in mid-line. Gives the messages that are whole even so."""
        text = _decode(self._pending)
        messages, used = self._scan(text, whole=False)
        del self._pending[: len(text[:used].encode(errors="surrogateescape"))]
        if messages:
            self._trimmer.message_ended()
        return messages

    def end(self) -> list[Json]:
        return self.feed(b"\n")

    def whole(self, data: bytes) -> list[Json]:
        """The messages of an HTTP body or event, which may take many lines."""
        message = _one_message(data)
        return [message] if message else self._scan(_decode(data), whole=True)[0]

    def _scan(self, line: str, *, whole: bool) -> tuple[list[Json], int]:
        """A line's messages, and where the last of them ends."""
        messages: list[Json] = []
        opening, decoder = re.compile(r'(\[\s*)?\{\s*"'), json.JSONDecoder(strict=False)
        position = used = false_starts = 0
        while false_starts < _MOST_FALSE_STARTS and (start := opening.search(line, position)):
            try:
                value, position = decoder.raw_decode(line, start.start())
            except RecursionError:
                if (pruned := _pruned(line, start.start())) is None:
                    break
                value, position = pruned
            except ValueError as error:
                if not whole and _is_unfinished(error):
                    break
                position, false_starts = start.start() + 1, false_starts + 1
                continue
            members = value if isinstance(value, list) else [value]
            if found := [member for member in members if _is_message(member)]:
                self._say(line[used : start.start()])
                suspect = re.search(r"\\u[dD][89a-fA-F]|[\udc80-\udcff]", line[used:position])
                messages += _encodable(found) if suspect else found
                used = position
        if whole:
            self._say(line[used:])
        return messages, used

    def _say(self, text: str) -> None:
        if text.strip():
            self._noise(text.rstrip())


def _pruned(line: str, start: int) -> tuple[Any, int] | None:
    """A value that is too deep to parse, with its depths left out, and where it ends.

    What is left is still above the limit, so the request that it answers is told why it failed.
    """
    kept, depth, copied = [], 0, start
    for token in re.compile(r'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])').finditer(line, start):
        if token[1] and (depth := depth + 1) == MAX_NESTING + 2:
            kept.append(line[copied : token.start()] + "0")
        elif token[2] and (depth := depth - 1) == MAX_NESTING + 1:
            copied = token.end()
        elif not depth:
            with suppress(ValueError):
                text = "".join(kept) + line[copied : token.end()]
                return json.loads(text, strict=False), token.end()
            break
    return None


def _one_message(line: bytes | bytearray) -> Json | None:
    """Straight from the bytes, since text and its slices would take many times the memory."""
    try:
        value = msgspec.json.decode(line)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    return value if _is_message(value) else None


def _decode(data: bytes | bytearray) -> str:
    return data.decode(errors="surrogateescape")


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and value.get("jsonrpc") == "2.0"


def _is_unfinished(error: Exception) -> bool:
    """Whether more text could mend it. The longest token that can be cut is a surrogate pair."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or len(error.doc) - error.pos < 12
    )


def _encodable(value: Any) -> Any:
    """Replaces lone surrogates and bytes that were not UTF-8, which nothing later could store."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
