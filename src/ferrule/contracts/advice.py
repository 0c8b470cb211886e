"""What to do next, as data that is put into the words of the front end that will show it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Screen = Literal["command", "chat", "terminal_chat", "web_chat", "terminal", "web"]
"""`chat` is an editor's or a program's. The last two are pages, such as /capabilities."""

Action = Literal[
    "go_on", "resume", "workspace", "gate", "model", "setting", "sandbox",
    "trust", "sessions", "tools", "command", "capability", "worktree",
]  # fmt: skip

_COMMAND_LINE: dict[Action, str] = {
    "go_on": "use --continue",
    "resume": "--resume",
    "workspace": " (--workspace)",
    "gate": "--gate {words}",
    "model": "--model",
    "setting": "--{flag}",
    "sandbox": "--sandbox {words}",
    "trust": "`ferrule trust`",
    "sessions": "`ferrule sessions list`",
    "tools": "`ferrule tools list`",
    "command": "`ferrule {words}`",
    "capability": "`ferrule capability {words}`",
    "worktree": "`ferrule --worktree NAME`",
}
_CHAT: dict[Action, str] = _COMMAND_LINE | {
    "go_on": "send a message to go on",
    "resume": "/resume",
    "workspace": "",
    "gate": "/gate {words}",
    "model": "/model",
    "setting": "`{words}` in config.toml",
    "sandbox": '`sandbox = "{words}"` in config.toml',
}
_TERMINAL: dict[Action, str] = _CHAT | {
    "trust": "/hooks trust",
    "sessions": "/resume",
    "tools": "/tools",
    "command": "/{words}",
    "capability": "/capabilities",
}
_WEB: dict[Action, str] = _TERMINAL | {
    "worktree": "the branch button beside Recent chats",
    "capability": "the Skills & tools page",
}
_WORDS: dict[Screen, dict[Action, str]] = {
    "command": _COMMAND_LINE,
    "chat": _CHAT,
    "terminal_chat": _TERMINAL,
    "terminal": _TERMINAL,
    "web_chat": _WEB,
    "web": _WEB,
}

current_screen = ContextVar[Screen]("screen", default="command")


class Fix:
    """A way out that a message names: `f"Review it with {Fix('trust')}."`

    Only this part is worded for the screen, so other people's text around it stays as it is.
    """

    def __init__(self, action: Action, *arguments: object) -> None:
        self.action = action
        self.arguments = arguments

    def __str__(self) -> str:
        words = " ".join(map(str, self.arguments))
        template = _WORDS[current_screen.get()][self.action]
        return template.format(words=words, flag=words.replace("_", "-"))


@contextmanager
def shown_on(screen: Screen) -> Iterator[None]:
    """Holds for the running task, and for the tasks and threads that it starts meanwhile."""
    token = current_screen.set(screen)
    try:
        yield
    finally:
        current_screen.reset(token)


def advice(command: str, *, web: str, terminal: str | None = None) -> str:
    """For a sentence that names a page's own controls. What cannot come up there needs none."""
    texts = {"web": web, "terminal": command if terminal is None else terminal}
    return texts.get(current_screen.get(), command)
