"""What a server's refusals have taught about one model. It is kept until it may be out of date."""

import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ferrule.contracts.errors import FerruleError
from ferrule.system.disk.files import locked
from ferrule.system.disk.stored import load_stored, save_stored

VERSION = 1
HOUR, DAY, MONTH = 3_600, 86_400, 30 * 86_400


class Quirks(Struct, frozen=True, omit_defaults=True):
    without: frozenset[str] = frozenset()
    """Optional fields by their paths, `images` and `deferred tools`."""
    needs: frozenset[str] = frozenset()
    """`reasoning_content` in each assistant message; `max_completion_tokens` as the name."""
    efforts: tuple[str, ...] | None = None
    longest_reply: int | None = None
    plan_limit: int | None = None
    """The tokens that the user's plan allows in one request, reply included."""

    def __or__(self, newer: "Quirks") -> "Quirks":
        return Quirks(
            self.without | newer.without,
            self.needs | newer.needs,
            self.efforts if newer.efforts is None else newer.efforts,
            newer.longest_reply or self.longest_reply,
            newer.plan_limit or self.plan_limit,
        )


class _Lesson(Struct, frozen=True):
    quirks: Quirks
    until: float


class _Stored(Struct):
    models: dict[str, list[_Lesson]]


class Lessons:
    """The file is only a cache: without it, a lesson costs one refused request in each run."""

    def __init__(self, cache: Path, key: str) -> None:
        self._path = cache / "quirks.json"
        self._key = key
        self._own = self._read().get(key, [])

    def quirks(self) -> Quirks:
        found = Quirks()
        for lesson in _current(self._own):
            found |= lesson.quirks
        return found

    def learn(self, quirks: Quirks, seconds: float) -> None:
        lesson = _Lesson(quirks, time.time() + seconds)
        self._own.append(lesson)
        with suppress(OSError, FerruleError), locked(self._path):
            models = self._read()
            models.setdefault(self._key, []).append(lesson)
            save_stored(self._path, _Stored(models), VERSION)

    def _read(self) -> dict[str, list[_Lesson]]:
        with suppress(OSError, FerruleError):
            if stored := load_stored(self._path, _Stored, VERSION, lambda text: None):
                return {key: kept for key, it in stored.models.items() if (kept := _current(it))}
        return {}


def _current(lessons: list[_Lesson]) -> list[_Lesson]:
    return [lesson for lesson in lessons if lesson.until > time.time()]
