"""What `connect` or `disconnect` would write, to be shown first and then applied."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule.catalog.connect.agent_files import NAME, AgentFile, is_gateway_entry
from ferrule.catalog.connect.editing import ServerText
from ferrule.catalog.connect.links import Links, connected_files, keep_current, remove_empty
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.other_agents import AGENTS, Agent, read_settings
from ferrule.config.switched_off import ServerSwitches
from ferrule.config.trust import Trust
from ferrule.contracts.advice import advice
from ferrule.contracts.blocks import Block, TextBlock, diff_block, quick_diff
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import texts
from ferrule.mcpclient import ServerEntry
from ferrule.mcpclient.dialects import servers_of
from ferrule.mcpclient.literals import literal_secrets
from ferrule.mcpclient.switches import with_switches
from ferrule.system.disk.files import write_atomic
from ferrule.system.disk.stored import load_stored, save_stored
from ferrule.system.secrets.redact import Redactor

VERSION = 1


class _Edited(Struct):
    """What takes back the edits of one file."""

    digest: str = ""
    """Of its text after them. While that holds, the next three restore every byte."""
    start: int = 0
    tail: int = 0
    original: str = ""
    """What stood after `start` characters and before the last `tail`."""
    servers: dict[str, str] = {}
    """Those that were taken from an agent's file, as they were written, or put in Ferrule's."""
    moved_to: str = ""
    was_empty: bool = False


class _Record(Struct):
    files: dict[str, _Edited] = {}


class ConnectionPlan:
    def __init__(self, config: Config, projects: Iterable[Path], *, user: bool, warn: Warn) -> None:
        """`projects` are the others that have assignments, which the user's files reach too."""
        self._config, self._places, self._user, self._warn = config, config.places, user, warn
        self._projects = {config.places.root, *(it for it in projects if user and it.is_dir())}
        self._record_path = config.places.state / "connections.json"
        self._record = load_stored(self._record_path, _Record, VERSION, warn) or _Record()
        self._were_empty = {Path(at) for at, it in self._record.files.items() if it.was_empty}
        self._texts: dict[Path, ServerText] = {}
        self._before: dict[Path, str | None] = {}
        self._will_be: dict[AgentFile, bool] = {}
        self.direct: list[str] = []
        """The servers that the agents start themselves, and that could be taken over."""
        self.notes: list[str] = []

    def connect(self, agents: Sequence[Agent], *, take_over: bool) -> None:
        for file in (AgentFile.of(self._places, it, user=self._user) for it in agents):
            text = self._open(file.path, file.keys(settings := file.settings()))
            if not file.names_gateway():
                if NAME in text.servers():
                    raise Conflict(f"{file.path} has another server named {NAME}. Rename that.")
                text.add(NAME, file.gateway_entry(self._config))
            movable = {} if self._is_switched_off(file) else self._movable(file, settings)
            for name, entry in movable.items():
                self.direct += [name] * (name not in self.direct)
                if take_over:
                    self._take_over(text, name, entry)
            self._will_be[file] = True

    def disconnect(self, agents: Sequence[Agent]) -> None:
        for file in (AgentFile.of(self._places, it, user=self._user) for it in agents):
            text = self._open(file.path, file.keys(file.settings()))
            edited = self._record.files.pop(str(file.path), _Edited())
            if not _restore(text, edited):
                if is_gateway_entry(text.servers().get(NAME)):
                    text.remove(NAME)
                for name in edited.servers.keys() - text.servers().keys():
                    text.put_back(name, edited.servers[name])
            if edited.moved_to:
                self._give_back(Path(edited.moved_to))
            self._will_be[file] = any(map(is_gateway_entry, text.servers().values()))
            if self._will_be[file]:
                self.notes.append(f"{file.path} has the gateway under another name, which stays.")

    def blocks(self, redact: Redactor) -> list[Block]:
        """Empty if there is nothing to do."""
        blocks: list[Block] = []
        for path, text in self._changed().items():
            for value in literal_secrets(msgspec.to_builtins(text.value(), enc_hook=str)):
                redact.add(value)
            shown, pair = self._places.shown(path), (self._before[path] or "", text.text)
            before, after = (redact(it.replace("\r\n", "\n")) for it in pair)
            blocks.append(quick_diff(shown, before, after) or diff_block(shown, before, after))
        for project in sorted(self._projects):
            config = self._config.moved_to(project)
            files = dict.fromkeys(connected_files(config.places), True) | self._will_be
            links = Links(config, {it.agent for it, on in files.items() if on}, self._warn)
            for verb, paths in (("Link", links.missing), ("Unlink", links.stale)):
                lines = [f"{verb} {self._places.shown(it)}" for it in paths]
                blocks += [TextBlock("\n".join(lines), "text")] if lines else []
        return blocks

    def apply(self) -> None:
        trust, changed = Trust(self._places, self._warn), self._changed()
        held = {it.name for it in trust.items() if trust.state(it) != "trusted"}
        for path, text in changed.items():
            if _read(path) != self._before[path]:
                raise Conflict(f"{path} has changed meanwhile, so nothing was written. Try again.")
            if is_gateway_entry(text.servers().get(NAME)) or str(path) in self._record.files:
                self._remember(text)
        if any(self._will_be.values()):  # First, since it holds what is taken from their files.
            save_stored(self._record_path, self._record, VERSION)
        # A server is written to its new file before it leaves the old one.
        for path, text in sorted(changed.items(), key=lambda it: self._has_lost(it[1])):
            if text.text or path in self._were_empty:
                write_atomic(path.resolve(), text.text.encode())
            else:
                path.unlink()
                remove_empty(path.parent, self._places.home if self._user else self._places.root)
        save_stored(self._record_path, self._record, VERSION)
        names = {os.path.relpath(it, self._places.workspace) for it in changed}
        if names.isdisjoint(held) and not self._user:  # The user has just read the difference.
            trust.approve([it for it in trust.items() if it.name in names])
        for project in self._projects:
            keep_current(self._config.moved_to(project), self._warn)

    def _has_lost(self, text: ServerText) -> bool:
        before = ServerText(text.path, self._before[text.path] or "", text.keys)
        return bool(before.servers().keys() - text.servers().keys() - {NAME})

    def _changed(self) -> dict[Path, ServerText]:
        return {at: it for at, it in self._texts.items() if it.text != (self._before[at] or "")}

    def _open(self, path: Path, keys: Sequence[str]) -> ServerText:
        if path not in self._texts:
            self._before[path] = _read(path if self._user else self._places.contained(path))
            self._texts[path] = ServerText(path, self._before[path] or "", keys)
        return self._texts[path]

    def _is_switched_off(self, file: AgentFile) -> bool:
        """Whether the agent's own settings keep it from starting the gateway. A note says so."""
        entry = file.gateway_entry(self._config)
        argv = [*texts(entry["command"]), *texts(entry.get("args"))]
        switches = ServerSwitches(self._places, file.agent, project=not self._user)
        if is_off := switches.is_off(NAME, argv, ""):
            self.notes.append(
                f"{AGENTS[file.agent].title} will not start the gateway, because its settings "
                f"switch off or do not allow a server named {NAME}. Allow it there. Until then, "
                "no server is taken over."
            )
        return is_off

    def _movable(self, file: AgentFile, settings: Json) -> dict[str, ServerEntry]:
        settings = {key: it for key, it in settings.items() if key != "projects"}
        theirs = servers_of(file.agent, settings, self._places.shown(file.path))
        self.notes += theirs.faults
        entries = with_switches(theirs.entries, self._places, file.agent, project=not self._user)
        movable = {}
        for name, entry in entries.items():
            stays = f"{name} stays with {AGENTS[file.agent].title}"
            if idle := [it.partition(".")[2] for it in theirs.idle if it.startswith(f"{name}.")]:
                self.notes.append(f"{stays}, since this would not hold here: {', '.join(idle)}.")
            elif not self._user and any(literal_secrets(msgspec.to_builtins(entry))):
                self.notes.append(f"{stays}, since its entry holds a key. Write that as ${{NAME}}.")
            elif not entry.disabled and name in self._texts[file.path].servers():
                movable[name] = entry
        return movable

    def _take_over(self, text: ServerText, name: str, entry: ServerEntry) -> None:
        places = self._places
        path = places.user_file("mcp.json") if self._user else places.root / ".ferrule/mcp.json"
        settings = read_settings(path) if path.exists() else {}
        ours, written = self._open(path, ("mcpServers",)), msgspec.json.encode(entry)
        known = servers_of("claude", ours.value() or settings, path).entries
        if known.get(name, entry) != entry:
            self.notes.append(f"{name} stays, since {places.shown(path)} has another of that name.")
            return
        if name not in known:
            ours.add(name, msgspec.json.decode(written))
            self._edited(path).servers[name] = ""
        self._edited(text.path).servers[name] = text.remove(name)
        self._edited(text.path).moved_to = str(path)
        how = advice(f"`ferrule mcp approve {name}`", web=f"`/mcp approve {name}` in a chat")
        self.notes.append(f"Review the tools of {name} with {how}.")

    def _give_back(self, path: Path) -> None:
        """Takes out of Ferrule's file the servers that no connected agent has given up."""
        files, ours = self._record.files, self._open(path, ("mcpServers",))
        needed = {name for it in files.values() if it.moved_to == str(path) for name in it.servers}
        added = files.get(str(path), _Edited())
        if needed or not _restore(ours, added):
            for name in (added.servers.keys() - needed) & ours.servers().keys():
                ours.remove(name)
        added.servers = {name: "" for name in added.servers if name in needed}
        if not needed:
            files.pop(str(path), None)

    def _edited(self, path: Path) -> _Edited:
        return self._record.files.setdefault(str(path), _Edited())

    def _remember(self, text: ServerText) -> None:
        edited, before = self._edited(text.path), self._before[text.path]
        edited.was_empty |= before == ""
        first = ServerText(text.path, before or "", text.keys)
        if edited.digest and not _restore(first, edited):
            edited.digest = "changed by somebody else"
            return
        old, new = first.text, text.text
        edited.digest, edited.start = _digest(new), _shared_length(old, new)
        edited.tail = _shared_length(*(it[edited.start :][::-1] for it in (old, new)))
        edited.original = old[edited.start : len(old) - edited.tail]


def _restore(text: ServerText, edited: _Edited) -> bool:
    """Gives a text back every byte that it had, unless somebody has changed it since."""
    if is_as_left := _digest(now := text.text) == edited.digest:
        text.text = now[: edited.start] + edited.original + now[len(now) - edited.tail :]
    return is_as_left


def _shared_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are texts, not paths)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _read(path: Path) -> str | None:
    """With its own line ends and byte order mark."""
    try:
        return path.read_bytes().decode() if path.exists() else None
    except UnicodeDecodeError:
        raise FerruleError(f"{path}: not UTF-8. Save the file as UTF-8.") from None
