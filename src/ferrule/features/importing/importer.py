"""What `ferrule import` does, for any front end. It never writes to another agent's files."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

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
from ferrule.features.importing import own_files
from ferrule.features.importing.hooks import hooks_of
from ferrule.features.importing.rules import Rules, codex_rules, rules_of
from ferrule.mcpclient import ServerEntry
from ferrule.mcpclient.dialects import servers_of
from ferrule.mcpclient.forms import SECTIONS, is_entry, users_servers
from ferrule.mcpclient.switches import with_switches
from ferrule.skillfile.hooks import parse_hooks
from ferrule.system.disk.files import git_root, locked
from ferrule.system.protected import real
from ferrule.system.secrets.redact import MARK, Redactor

_FILES = {"rules": "config.toml", "hook": "hooks.json", "server": "mcp.json"}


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

    def find(self) -> FoundSetup:
        found, self._values, self._named, self._secret = FoundSetup(), {}, {}, set()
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
            for kind in _FILES:
                if of_kind := [it.id for it in chosen if it.kind == kind]:
                    self._store(kind, of_kind)
        return chosen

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
        for number in range(len(ours) + len(self._named) + 1):
            own = "-".join([name, base["agent"], str(number)][: min(number + 1, 3)])
            if own in ours and ours[own].target == entry.target:
                state = "imported"
                break
            if own not in ours and self._named.setdefault((project, own), entry) == entry:
                break
        if own != name:
            note = f"Another server is called {name}."
        is_secret = self._has_secret(plain)
        is_bare = self._has_secret({key: plain.get(key) for key in ("command", "args", "url")})
        target = re.sub(
            r"//[^/]*@|(?<=\w)[/?].*", lambda it: it[0][:2] * (it[0][1:2] == "/"), entry.url
        )
        shown = f"{target or entry.command} …" if is_bare or entry.url else entry.target
        filters = [f"{key}: {', '.join(plain[key]) or 'none'}" for key in plain if "Tools" in key]
        summary = "; ".join([shown, *filters, *["disabled"] * entry.disabled])
        keys = ("projects", project, "mcpServers", own) if project else ("mcpServers", own)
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
        if fields.pop("secret", shown != summary):
            self._secret.add(key)
            note = "It holds a literal secret, which stays in the config folder."
            fields["note"] = f"{more.get('note', '')} {note}".strip()
            if more["state"] == "new" and git_root(real(self._places.config / _FILES[kind]).parent):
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
        name, values = _FILES[kind], (self._values[it] for it in ids)
        once = list({repr(it): it for it in values}.values())

        def edit(text: str) -> str:
            origin = self._places.config / name
            for keys, value in once if kind == "rules" else reversed(once):
                if isinstance(value, dict) and kind == "rules":
                    text = own_files.with_rules(text, value)
                else:
                    there = parse_document(text, origin).value
                    text = own_files.with_value(text, origin, _where(keys, there), value)
            if len(text.encode()) > MAX_BYTES:
                raise FerruleError(f"{origin} would pass {MAX_BYTES:,} bytes. Choose fewer items.")
            return text

        own_files.change(self._places, name, edit, secret=not self._secret.isdisjoint(ids))


def _where(keys: tuple[str, ...], there: Json) -> tuple[str, ...]:
    """A file keeps the form that it has."""
    if keys[0] in there or keys[0] == "projects":
        return keys
    if keys[0] == "hooks":
        return keys[1:] if keys[1] in there and isinstance(there[keys[1]], list) else keys
    section = next((it for it in SECTIONS if it != "mcp" and table(there, it)), None)
    if section:
        return section, *keys[1:]
    return keys[1:] if any(map(is_entry, there.values())) else keys
