"""Tells the model the date and the state of git.

They go in a note, and only when they have changed, since the system prompt has to stay the same.
"""

import asyncio
import time
from collections.abc import Callable

from ferrule.config import Config
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import count, one_line

KEY = "surroundings"

_SECONDS = 2
_MOST_NAMED = {"tiny": 0, "lean": 4, "full": 12}


class Surroundings(Extension):
    def __init__(self, session: SessionContext, config: Config, clock: Callable[[], float]) -> None:
        self._session = session
        self._config = config
        self._clock = clock

    async def on_input(self, prompt: Prompt) -> None:
        text = time.strftime("Today is %A, %Y-%m-%d.", time.localtime(self._clock()))
        if (self._config.places.repository / ".git").exists():
            text = f"{text} {await asyncio.to_thread(self._git)}".strip()
        if self._session.pinned_notes().get(KEY) != (note := Note(f"[{text}]", KEY)):
            self._session.note(note)

    def _git(self) -> str:
        from ferrule.system.git.git_safety import starts_program
        from ferrule.system.git.own_git import OwnGit

        places = self._config.places
        git = OwnGit(self._config.env, places.repository)
        if (name := git.output(places.workspace, "branch", "--show-current")) is None:
            return ""
        branch = f"Git branch: {one_line(name, 80) or 'none (detached)'}."
        if starts_program(places.repository / ".git", overridden=True):
            return branch
        words = ("status", "--short", "--ignore-submodules=all", "--", ".", ":!.ferrule")
        if (status := git.output(places.workspace, *words, seconds=_SECONDS)) is None:
            return branch
        if not (changes := status.splitlines()):
            return f"{branch} The tree is clean."
        named = [one_line(it, 60) for it in changes[: _MOST_NAMED[self._session.model.tier]]]
        some = f": {', '.join(named)}{', …' if len(changes) > len(named) else ''}" if named else ""
        return f"{branch} {count(len(changes), 'uncommitted change')}{some}."
