"""Which hooks are in force. Files and trust are checked again before each use."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.config.claude_settings import SettingsFile, settings_files
from ferrule.config.files import read_text
from ferrule.config.places import Places, is_there, joined
from ferrule.config.trust import DELETED, Trust
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import Blocked, FerruleError
from ferrule.contracts.extension import SessionContext, TrustItem
from ferrule.contracts.setup import Bundle
from ferrule.skillfile.hook import GUARD_EVENTS, STOPS, Hook, HookFile


class HookSource(Struct, frozen=True):
    name: str
    file: HookFile
    held: TrustItem | None = None
    waits: bool = False
    """Work stops until the user has decided about it."""


class HookSources:
    def __init__(
        self,
        session: SessionContext,
        places: Places,
        trust: Trust,
        bundles: Callable[[], Sequence[Bundle]],
    ) -> None:
        self._session = session
        self._places = places
        self._trust = trust
        self._bundles = bundles
        self._parsed: dict[Path, tuple[object, HookFile]] = {}
        self._declined: set[str] = set()
        self._in_use: dict[Path, str] = {}
        """Claude Code's project files whose hooks have been in force, with their items' names."""
        self.items: list[TrustItem] = []
        self.all: list[HookSource] = []
        """As `current` last found them."""

    @property
    def faults(self) -> list[str]:
        return [fault for file in self._live() for fault in file.faults]

    def watches(self, event: str) -> bool:
        return any(
            event in file.stopped or any(hook.event == event for hook in file.hooks)
            for file in self._live()
        )

    def refuse_if_stopped(self, event: str) -> None:
        for file in self._live():
            if event in file.stopped:
                raise Blocked(file.stopped[event])

    def current(self) -> list[Hook]:
        """The hooks that may run."""
        self.items = []
        self.all = [*self._users(), *self._projects(), *self._claudes()]
        for bundle in self._bundles():
            name = f"The plugin {bundle.name}"
            self.all += [HookSource(name, self._parse(*it, bundle=bundle)) for it in bundle.hooks]
        return [hook for file in self._live() for hook in file.hooks]

    def undecided(self) -> list[TrustItem]:
        held = (source.held for source in self.all if source.waits)
        return [item for item in held if item and item.name + item.digest not in self._declined]

    async def settled(self) -> list[Hook]:
        """The hooks that may run, once the user has dealt with new or changed ones."""
        while True:
            hooks = self.current()
            if not (undecided := self.undecided()):
                return hooks
            held = undecided[0]
            trusted = await self._trust.confirm(self._session, [held])
            if trusted is None:
                raise Blocked(self.describe(held))
            if not trusted:
                self._declined.add(held.name + held.digest)
                self._session.notify(f"Going on without {held.name}. `/hooks trust` turns it on.")

    def go_on_without_held(self) -> None:
        self.current()
        self._declined.update(item.name + item.digest for item in self.undecided())

    def describe(self, held: TrustItem) -> str:
        new = self._trust.state(held) == "new"
        fault = "is not trusted yet" if new else "has changed since it was trusted"
        ways_out = f"Review with {Fix('trust')}, or go on without hooks with FERRULE_HOOKS=0."
        return f"{held.name} {fault}. {ways_out}"

    def _live(self) -> list[HookFile]:
        return [source.file for source in self.all if not source.held]

    def _users(self) -> Iterator[HookSource]:
        if is_there(path := self._places.user_file("hooks.json")):
            yield HookSource(self._places.shown(path), self._read(path))

    def _projects(self) -> Iterator[HookSource]:
        for folder in self._places.layers():
            yield from self._of_folder(folder)

    def _of_folder(self, folder: Path) -> Iterator[HookSource]:
        places = self._places
        paths = [joined(folder, f".{brand}/hooks.json") for brand in ("ferrule", "nullray")]
        path = next((it for it in map(places.borrowed, paths) if is_there(it)), paths[0])
        try:
            found = self._trust.file(path) or self._trust.file(paths[1])
        except FerruleError as error:
            yield HookSource(places.shown(path), HookFile(faults=[str(error)]))
            # Spoiling a trusted guard must not be a way to switch it off.
            item = TrustItem(
                os.path.relpath(places.local(path), places.workspace), "spoilt", str(error)
            )
            found = (item, "") if self._trust.state(item) != "new" else None
        if found:
            item, text = found
            self.items.append(item)
            held = None if self._trust.state(item) == "trusted" else item
            yield HookSource(item.name, _of(item, self._parse(path, text)), held, waits=True)

    def _claudes(self) -> Iterator[HookSource]:
        """Untrusted hooks stop nothing here, unless they were accepted once and may be a guard."""
        files = [(it, self._read(it.path, it)) for it in settings_files(self._places)]
        gone, switch = dict(self._in_use), next((it for it, file in files if file.disabled), None)
        if switch and not switch.project:
            return
        for settings, file in files:
            name = self._places.shown(settings.path)
            if not settings.project:
                if not (switch and file.hooks and self._may_switch_off(switch)):
                    yield HookSource(name, file)
            elif switch or not file.written:
                faults = [it.removesuffix(STOPS) for it in file.faults]
                yield HookSource(name, HookFile(faults=faults))
                if file.stopped:  # It cannot be read, and may have held a trusted guard.
                    gone[settings.path] = self._trust.part(settings.path, "hooks", "").name
            else:
                gone.pop(settings.path, None)
                self.items.append(item := self._trust.part(settings.path, "hooks", file.written))
                if (state := self._trust.state(item)) == "trusted":
                    self._in_use[settings.path] = item.name
                guards = any(it.event in GUARD_EVENTS for it in file.hooks) or bool(file.stopped)
                waits = settings.path in self._in_use or (state == "changed" and guards)
                yield HookSource(name, _of(item, file), None if state == "trusted" else item, waits)
        for name in gone.values():
            if self._trust.state(item := TrustItem(name, DELETED, "(deleted)")) == "changed":
                self.items.append(item)
                yield HookSource(name, HookFile(), item, waits=True)

    def _may_switch_off(self, settings: SettingsFile) -> bool:
        """A project's `disableAllHooks` reaches the user's own hooks only once it is trusted."""
        text = "Switches off the hooks in your own settings for Claude Code."
        self.items.append(item := self._trust.part(settings.path, "disableAllHooks", text))
        return self._trust.state(item) == "trusted"

    def _read(self, path: Path, settings: SettingsFile | None = None) -> HookFile:
        try:
            text = read_text(path)
        except FerruleError as error:
            found = HookFile()
            found.fault(f"{error} None of its hooks run.", () if settings else GUARD_EVENTS)
            return found
        return self._parse(path, text, is_settings=settings is not None)

    def _parse(
        self,
        path: Path,
        text: str,
        *,
        is_settings: bool = False,
        bundle: Bundle | None = None,
    ) -> HookFile:
        from ferrule.skillfile.hooks import parse_hooks

        if path not in self._parsed or self._parsed[path][0] != (text, bundle):
            file = parse_hooks(text, path, is_settings=is_settings, of_plugin=bool(bundle))
            off = bundle.hooks_off if bundle else ()
            file.hooks = [
                replace(it, bundle=bundle)
                for it in file.hooks
                if f"{it.event} {it.matcher} {it.condition}".strip() not in off
            ]
            self._parsed[path] = (text, bundle), file
        return self._parsed[path][1]


def _of(item: TrustItem, file: HookFile) -> HookFile:
    """A project's hooks run where the scripts that were trusted are."""
    return replace(file, hooks=[replace(it, folder=item.folder) for it in file.hooks])
