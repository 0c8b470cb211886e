"""Which hooks are in force. Files and trust are checked again before each use."""

import os
from pathlib import Path

from ferrule.config.files import read_text
from ferrule.config.places import Places
from ferrule.config.trust import Trust
from ferrule.contracts.errors import Blocked, FerruleError
from ferrule.contracts.extension import SessionContext, TrustItem
from ferrule.features.hooks.hook import GUARD_EVENTS, Hook, HookFile

WAYS_OUT = "Review with `ferrule trust`, or go on without hooks with FERRULE_HOOKS=0."


class Sources:
    def __init__(self, session: SessionContext, places: Places, trust: Trust) -> None:
        self._session = session
        self._places = places
        self._trust = trust
        self._parsed: dict[Path, tuple[str, HookFile]] = {}
        self._declined: set[str] = set()
        self._files: list[HookFile] = []

    @property
    def faults(self) -> list[str]:
        """Of the files as `current` last read them."""
        return [fault for file in self._files for fault in file.faults]

    def watches(self, event: str) -> bool:
        return any(
            event in file.stopped or any(hook.event == event for hook in file.hooks)
            for file in self._files
        )

    def refuse_if_stopped(self, event: str) -> None:
        for file in self._files:
            if event in file.stopped:
                raise Blocked(file.stopped[event])

    def current(self) -> tuple[list[Hook], TrustItem | None]:
        """The hooks that may run, and the workspace's file if it is held."""
        self._files = [self._user_hooks()]
        hooks = self._files[0].hooks
        path = self._places.workspace / ".ferrule/hooks.json"
        try:
            path = self._places.project_file("hooks.json")
            found = self._trust.file(path) or self._deleted_twin()
        except FerruleError as error:
            self._files.append(HookFile(faults=[str(error)]))
            # Spoiling a trusted guard must not be a way to switch it off.
            item = TrustItem(os.path.relpath(path, self._places.workspace), "spoilt", str(error))
            found = (item, "") if self._trust.state(item) != "new" else None
        if found is None:
            return hooks, None
        item, text = found
        if self._trust.state(item) != "trusted":
            return hooks, item
        self._files.append(self._parse(path, text))
        return hooks + self._files[-1].hooks, None

    async def settled(self) -> list[Hook]:
        """The hooks that may run, once the user has dealt with new or changed ones."""
        while True:
            hooks, held = self.current()
            if held is None or not self.is_undecided(held):
                return hooks
            trusted = await self._trust.confirm(self._session, [held])
            if trusted is None:
                raise Blocked(f"{self.describe(held)} {WAYS_OUT}")
            if not trusted:
                self._declined.add(held.digest)
                self._session.notify(f"Going on without {held.name}. `/hooks trust` turns it on.")

    def is_undecided(self, held: TrustItem) -> bool:
        return held.digest not in self._declined

    def go_on_without_held(self) -> None:
        if held := self.current()[1]:
            self._declined.add(held.digest)

    def describe(self, held: TrustItem) -> str:
        new = self._trust.state(held) == "new"
        return f"{held.name} {'is not trusted yet' if new else 'has changed since it was trusted'}."

    def _deleted_twin(self) -> tuple[TrustItem, str] | None:
        return self._trust.file(self._places.workspace / ".nullray/hooks.json")

    def _user_hooks(self) -> HookFile:
        path, found = self._places.user_file("hooks.json"), HookFile()
        try:
            return self._parse(path, read_text(path)) if os.path.lexists(path) else found
        except FerruleError as error:
            found.fault(f"{error} None of its hooks run.", GUARD_EVENTS)
            return found

    def _parse(self, path: Path, text: str) -> HookFile:
        from ferrule.features.hooks.file import parse_hooks

        if path not in self._parsed or self._parsed[path][0] != text:
            self._parsed[path] = text, parse_hooks(text, path)
        return self._parsed[path][1]
