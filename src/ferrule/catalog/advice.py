"""What to do next, in the words of the screen that will show it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Screen = Literal["command", "web", "terminal"]

_screen = ContextVar[Screen]("screen", default="command")


@contextmanager
def shown_on(screen: Screen) -> Iterator[None]:
    """Holds for the running task, and for the tasks and threads that it starts meanwhile."""
    token = _screen.set(screen)
    try:
        yield
    finally:
        _screen.reset(token)


def advice(command: str, *, web: str, terminal: str | None = None) -> str:
    """`terminal` is for /capabilities. What cannot come up there needs none."""
    texts = {"command": command, "web": web, "terminal": command if terminal is None else terminal}
    return texts[_screen.get()]
