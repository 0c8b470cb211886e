"""What `ferrule import` does, for any front end. It never writes to another agent's files."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.storage.store import CatalogStore
from ferrule.catalog.types.reports import FileEntry
from ferrule.catalog.types.secrets import refuse_literal_secrets, secrets_in_command
from ferrule.config import Config
from ferrule.config.document import parse_document
from ferrule.config.files import MAX_BYTES, read_text
from ferrule.config.other_agents import Agent, read_settings, users_files
from ferrule.config.rule_files import own_lists
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table, texts
from ferrule.contracts.setup import VERDICTS
from ferrule.contracts.text import count
from ferrule.features.importing import own_files, undo
from ferrule.features.importing.hooks import hooks_of
from ferrule.features.importing.own_files import FILES
from ferrule.features.importing.rules import Rules, codex_rules, rules_of
from ferrule.mcpclient import ServerEntry
from ferrule.mcpclient.definitions import digest
from ferrule.mcpclient.dialects import servers_of
from ferrule.mcpclient.forms import users_servers
from ferrule.mcpclient.switches import with_switches
from ferrule.skillfile.hooks import parse_hooks
from ferrule.system.disk.files import git_root, locked
from ferrule.system.protected import real
from ferrule.system.secrets.redact import MARK, Redactor


class ImportItem(Struct, frozen=True, kw_only=True):
    """One thing that can be adopted. It shows no secret."""

    id: str
    kind: Literal["server", "hook", "rules"]
    agent: Agent
    name: str
    summary: str
    file: str
    state: Literal["new", "imported", "refused"]
    note: str = ""
    project: str = ""
    """The only folder that a server is for."""
    in_place: bool = False
    """It works here without being adopted."""
    import_id: str = ""
    """What removes it again, once it is imported."""


class FoundSetup(Struct):
    items: list[ImportItem] = []
    files: dict[str, list[str]] = {}
    """Each file that was read, with what cannot be adopted from it."""
    faults: list[str] = []


class Importer:
    def __init__(self, config: Config, redact: Redactor) -> None:
        self._config = config
        self._places = config.places
        self._redact = redact
        self._values: dict[str, tuple[tuple[str, ...], object]] = {}
        """What each item of the last search would store, and under which keys."""
        self._named: dict[tuple[str, str], ServerEntry] = {}
        self._secret: set[str] = set()
        """The ids of the items that hold a literal secret."""
        self._adopted: list[undo.Adopted] = []
        self._installed: set[str] = set()
        """The names of the catalog's servers, which an imported one would displace."""

    def find(self) -> FoundSetup:
        found, self._values, self._named, self._secret = FoundSetup(), {}, {}, set()
        self._adopted = undo.read(self._places)
        try:
            with CatalogStore(self._places).open() as tables:
                self._installed = {it for it in tables.ids() if tables.entry(it).kind == "mcp"}
        except FerruleError as error:
            found.faults.append(str(error))
        for path, agent in users_files(self._places).items():
            name = self._places.shown(path)
            try:
                found.items += self._in_file(path, agent, found.files.setdefault(name, []), found)
            except FerruleError as error:
                found.faults.append(self._redact(str(error)))
        return found

    def adopt(self, ids: Sequence[str]) -> list[ImportItem]:
        """Adds those of the items that are new to the config folder, and gives them."""
        with locked(self._places.state / "import"):
            known = {item.id: item for item in self.find().items}
            if unknown := [it for it in ids if it not in known]:
                raise NotFound(
                    f"There is no item {unknown[0]!r}. {Fix('command', 'import')} lists them."
                )
            chosen = [it for it in known.values() if it.id in ids and it.state == "new"]
            # Rules first, so that a failure never leaves a server without its limits.
            for kind in FILES:
                if of_kind := [it for it in chosen if it.kind == kind]:
                    ours = {mark for it in self._adopted for mark in it.marks}
                    users_own = undo.own_rule_marks(self._places) - ours
                    self._store(kind, [it.id for it in of_kind])
                    for item in of_kind:
                        self._adopted.append(self._record(item, users_own))
                    undo.write(self._places, self._adopted)
        return chosen

    def remove(self, ids: Sequence[str]) -> list[undo.Adopted]:
        """Takes what these imports wrote out of the config folder, and gives them."""
        with locked(self._places.state / "import"):
            # An earlier release kept no record, so its imports are known by their content.
            found = (it for it in self.find().items if it.import_id)
            known = {it.import_id: self._record(it, set()) for it in found}
            known |= {it.id: it for it in self._adopted}
            if unknown := [it for it in ids if it not in known]:
                names = ", ".join(known) or "none"
                raise NotFound(f"Nothing was imported as {unknown[0]!r}. Imported: {names}.")
            gone = [known[it] for it in dict.fromkeys(ids)]
            for it in gone:
                kept = [other for other in undo.read(self._places) if other != it]
                undo.take_out(self._places, it, kept)
                undo.write(self._places, kept)
        return gone

    def beside(self, entries: Sequence[FileEntry]) -> list[FileEntry]:
        """Marks those of the entries that were imported, and adds the imported hooks and rules."""
        marked = list(entries)
        for it in undo.read(self._places):
            file = self._places.shown(self._places.user_file(FILES[it.kind]))
            if it.kind != "server":
                marked.append(FileEntry(it.name, it.kind, file, it.summary, it.source, it.id))
            for at, entry in enumerate(entries):
                if (entry.id, entry.file, entry.import_id) == (it.name, file, ""):
                    marked[at] = replace(entry, imported_from=it.source, import_id=it.id)
        return marked

    def _record(self, item: ImportItem, users_own: set[str]) -> undo.Adopted:
        """`users_own` are the rules that the user wrote, which a removal must leave."""
        keys, value = self._values[item.id]
        marks = tuple(it for it in _marks(item.kind, value) if it not in users_own)
        name = item.import_id or self._unused(item.id)
        return undo.Adopted(name, item.kind, item.name, item.summary, item.file, keys, marks)

    def _unused(self, name: str) -> str:
        taken = {it.id for it in self._adopted}
        return next(it for n in range(len(taken) + 1) if (it := name + "+" * n) not in taken)

    def _recorded(
        self, keys: tuple[str, ...], marks: Sequence[str], file: str
    ) -> undo.Adopted | None:
        ours = (it for it in self._adopted if (it.keys, it.source) == (keys, file))
        return next((it for it in ours if not set(marks).isdisjoint(it.marks)), None)

    def is_first_offer(self) -> bool:
        """True at most once for a user, and only if something would be gained."""
        mark = self._places.state / "import-offered"
        if self._config.settings.bare or mark.exists():
            return False
        with locked(self._places.state / "import"):
            mark.touch()
        return any(it.state == "new" and not it.in_place for it in self.find().items)

    def _in_file(
        self, path: Path, agent: Agent, idle: list[str], found: FoundSetup
    ) -> list[ImportItem]:
        base = {"agent": agent, "file": self._places.shown(path), "in_place": agent == "claude"}
        if path.suffix == ".rules":
            return list(self._rules(codex_rules(read_text(path), path), base, idle))
        settings, items = read_settings(path), list[ImportItem]()
        scopes = {
            it: table(own) for it, own in table(settings, "projects").items() if agent == "claude"
        }
        for folder, scope in {"": settings, **scopes}.items():
            if folder and not os.path.isdir(folder):  # noqa: PTH112
                idle += [f"{name} (its project is gone)" for name in table(scope, "mcpServers")]
                continue
            # One of the user's servers that is off in a project gets a disabled twin there.
            users, off = table(settings, "mcpServers"), texts(scope.get("disabledMcpServers"))
            own = {it: users[it] for it in off if it in users} | table(scope, "mcpServers")
            servers = servers_of(agent, scope | {"mcpServers": own}, base["file"])
            entries = with_switches(servers.entries, self._places, agent, project=False)
            idle += servers.idle
            found.faults += map(self._redact, servers.faults)
            project = folder and str(real(folder))
            items += (self._server(*it, project, base) for it in entries.items())
        items += self._hooks(settings, path, base, idle)
        return [*items, *self._rules(rules_of(agent, settings, path), base, idle)]

    def _server(self, name: str, entry: ServerEntry, project: str, base: Json) -> ImportItem:
        """A name that another server has gets the agent's after it."""
        document = parse_document(own_files.own_text(self._places, "mcp.json"), "mcp.json")
        ours = users_servers(document, project, lambda _: None)
        state, note, plain = "new", "", msgspec.to_builtins(entry)
        for number in range(len(ours) + len(self._named) + len(self._installed) + 1):
            own = "-".join([name, base["agent"], str(number)][: min(number + 1, 3)])
            keys = ("projects", project, "mcpServers", own) if project else ("mcpServers", own)
            # The user may have edited the copy, as to put a variable in place of a key.
            is_ours = self._recorded(keys, [digest(plain)], base["file"])
            if own in ours and (is_ours or _connection(ours[own]) == _connection(entry)):
                state = "imported"
                break
            is_free = own not in ours and own not in self._installed
            if is_free and self._named.setdefault((project, own), entry) == entry:
                break
        if own != name:
            which = "An installed" if name in self._installed else "Another"
            note = f"{which} server is called {name}."
        is_secret = self._has_secret(plain)
        is_bare = self._has_secret({key: plain.get(key) for key in ("command", "args", "url")})
        target = re.sub(
            r"//[^/]*@|(?<=\w)[/?].*", lambda it: it[0][:2] * (it[0][1:2] == "/"), entry.url
        )
        shown = f"{target or entry.command} …" if is_bare or entry.url else entry.target
        filters = [f"{key}: {', '.join(plain[key]) or 'none'}" for key in plain if "Tools" in key]
        summary = "; ".join([shown, *filters, *["disabled"] * entry.disabled])
        fields = {"state": state, "note": note, "project": project, "in_place": False}
        return self._item(
            "server", own, summary, keys, plain, base | fields | {"secret": is_secret}
        )

    def _hooks(
        self, settings: Json, path: Path, base: Json, idle: list[str]
    ) -> Iterator[ImportItem]:
        ours = parse_hooks(own_files.own_text(self._places, "hooks.json"), path).hooks
        for event, group in hooks_of(base["agent"], settings, path, self._places):
            parsed = parse_hooks(json.dumps({event: [group]}), path)
            if not parsed.hooks:
                idle.append(f"the hook for {event}")
                continue
            hook = parsed.hooks[0]
            same = (hook.identity, hook.matcher, hook.condition)
            is_there = any((it.identity, it.matcher, it.condition) == same for it in ours)
            fields = base | {"state": "imported" if is_there else "new"}
            yield self._item("hook", event, hook.command_line, ("hooks", event), [group], fields)

    def _rules(self, rules: Rules, base: Json, idle: list[str]) -> Iterator[ImportItem]:
        """A file's rules go together, since what it allows counts on what it denies."""
        written = list(rules)
        idle += [f"the rule {self._masked(text)}" for verdict, text in written if verdict is None]
        # So that a refusal of these does not cost the restrictions beside them.
        apart = [it for it in written if it[0] == "allow" and self._masked(it[1]) != it[1]]
        yield from self._rule_item([it for it in written if it not in apart], base)
        yield from self._rule_item(apart, base)

    def _rule_item(self, written: Sequence[tuple[object, str]], base: Json) -> Iterator[ImportItem]:
        lists = {it: [text for verdict, text in written if verdict == it] for it in VERDICTS}
        if lists := {verdict: texts for verdict, texts in lists.items() if texts}:
            ours = own_lists(self._places)
            is_there = all(set(texts) <= set(ours.get(it, ())) for it, texts in lists.items())
            summary = "; ".join(f"{it} {', '.join(texts)}" for it, texts in lists.items())
            name = count(sum(map(len, lists.values())), "rule")
            state = {"state": "imported" if is_there else "new"}
            yield self._item("rules", name, summary, (), lists, base | state)

    def _item(
        self, kind: str, name: str, summary: str, keys: tuple[str, ...], value: object, more: Json
    ) -> ImportItem:
        stem = f"{more['agent']}:{'rules' if kind == 'rules' else name}"
        ids = (f"{stem}:{n}" if n > 1 else stem for n in range(1, len(self._values) + 2))
        key = next(it for it in ids if it not in self._values)
        self._values[key] = keys, value
        shown = self._masked(summary)
        fields = {"id": key, "kind": kind, "name": name, "summary": shown} | more
        if more["state"] == "imported":
            record = self._recorded(keys, _marks(kind, value), more["file"])
            fields["import_id"] = record.id if record else self._unused(key)
        if fields.pop("secret", shown != summary):
            self._secret.add(key)
            note = "It holds a literal secret, which stays in the config folder."
            fields["note"] = f"{more.get('note', '')} {note}".strip()
            if more["state"] == "new" and git_root(real(self._places.config / FILES[kind]).parent):
                note = "It holds a literal secret, and the config folder is in a git repository."
                fields |= {"state": "refused", "note": note}
        return msgspec.convert(fields, ImportItem)

    def _masked(self, text: str) -> str:
        for secret in sorted(secrets_in_command(text, self._redact), key=len):
            hidden = self._redact(secret)
            text = text.replace(secret, MARK if hidden == secret else hidden)
        return self._redact(text)

    def _has_secret(self, entry: object) -> bool:
        try:
            refuse_literal_secrets(entry, "it", self._redact)
        except FerruleError:
            return True
        return False

    def _store(self, kind: str, ids: Sequence[str]) -> None:
        name, values = FILES[kind], (self._values[it] for it in ids)
        once = list({repr(it): it for it in values}.values())

        def edit(text: str) -> str:
            origin = self._places.config / name
            for keys, value in once if kind == "rules" else reversed(once):
                if isinstance(value, dict) and kind == "rules":
                    text = own_files.with_rules(text, value)
                else:
                    there = parse_document(text, origin).value
                    text = own_files.with_value(text, origin, own_files.keys_in(keys, there), value)
            if len(text.encode()) > MAX_BYTES:
                raise FerruleError(f"{origin} would pass {MAX_BYTES:,} bytes. Choose fewer items.")
            return text

        own_files.change(self._places, name, edit, secret=not self._secret.isdisjoint(ids))


def _marks(kind: str, value: object) -> list[str]:
    if kind == "rules" and isinstance(value, dict):
        return undo.rule_marks(value)
    return [digest(value[0] if isinstance(value, list) else value)]


def _connection(entry: ServerEntry) -> object:
    """What makes it one server and not another, whatever its filters and limits."""
    return entry.target, entry.env, entry.env_file, entry.cwd, entry.headers
