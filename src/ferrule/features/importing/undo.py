"""Remembers what each import wrote, and takes it out again. It stores no secret, only hashes."""

import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from ferrule.catalog.connect.editing import ServerText
from ferrule.config.document import opening_of, parse_document
from ferrule.config.places import Places
from ferrule.config.rule_files import own_lists
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.plain_json import objects, table
from ferrule.features.importing import own_files
from ferrule.mcpclient.definitions import digest
from ferrule.system.disk.stored import load_stored, save_stored

_VERSION = 1


class Adopted(Struct, frozen=True):
    """One item as it was written to the config folder."""

    id: str
    kind: Literal["server", "hook", "rules"]
    name: str
    summary: str
    source: str
    """The other agent's file."""
    keys: tuple[str, ...]
    """Lead to a server, or to the list that has a hook."""
    marks: tuple[str, ...]
    """The hash of the server or hook as it came, or of each rule that was added."""


class _Ledger(Struct):
    adopted: list[Adopted]


def rule_marks(lists: dict[str, list[str]]) -> list[str]:
    return [digest(f"{verdict} {text}") for verdict, texts in lists.items() for text in texts]


def own_rule_marks(places: Places) -> set[str]:
    return set(rule_marks({str(key): it for key, it in own_lists(places).items()}))


def read(places: Places) -> list[Adopted]:
    """Those that are still there."""
    ledger = load_stored(places.state / "imported.json", _Ledger, _VERSION, lambda _: None)
    return [it for it in (ledger.adopted if ledger else ()) if _is_there(places, it)]


def write(places: Places, adopted: Iterable[Adopted]) -> None:
    save_stored(places.state / "imported.json", _Ledger(list(adopted)), _VERSION)


def take_out(places: Places, gone: Adopted, kept: Collection[Adopted]) -> None:
    """A rule stays if one of the `kept` imports has brought it too."""
    name = own_files.FILES[gone.kind]
    path = places.config / name

    def edit(text: str) -> str:
        if gone.kind == "rules":
            return _without_rules(text, {*gone.marks} - {mark for it in kept for mark in it.marks})
        keys = own_files.keys_in(gone.keys, parse_document(text, path).value)
        if gone.kind == "hook":
            return _without_hook(text, opening_of(text, keys), gone)
        servers = ServerText(path, text, keys[:-1])
        if keys[-1] not in servers.servers():
            raise _changed(gone)
        servers.remove(keys[-1])
        return servers.text

    if _is_there(places, gone):
        own_files.change(places, name, edit)
    elif gone not in read(places):
        raise _changed(gone)


def _is_there(places: Places, it: Adopted) -> bool:
    name = own_files.FILES[it.kind]
    try:
        if it.kind == "rules":
            return not own_rule_marks(places).isdisjoint(it.marks)
        there = parse_document(own_files.own_text(places, name), name).value
    except FerruleError:
        return True  # A file that is broken for now must not erase the record.
    *outer, last = own_files.keys_in(it.keys, there)
    found = table(there, *outer).get(last)
    return bool(found) if it.kind == "server" else it.marks[0] in map(digest, objects(found))


def _without_hook(text: str, start: int, gone: Adopted) -> str:
    for brace in re.finditer(r"\{", text[start:]):
        with suppress(ValueError):
            group, end = json.JSONDecoder().raw_decode(text, at := start + brace.start())
            if digest(group) == gone.marks[0]:
                head, tail = text[:at].rstrip(" \t"), text[end:]
                if comma := re.match(r"\s*,[ \t]*\n?", tail):
                    return head + tail[comma.end() :]
                return re.sub(r",(\s*)\Z", r"\1", head) + tail
    raise _changed(gone)


def _without_rules(text: str, marks: Collection[str]) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    for key, rules in document.items():
        if isinstance(rules, list):
            for rule in [it for it in rules if digest(f"{key.lower()} {it}") in marks]:
                rules.remove(rule)
    return tomlkit.dumps(document)


def _changed(it: Adopted) -> FerruleError:
    return FerruleError(
        f"{it.id} is not in {own_files.FILES[it.kind]} as it was imported. Remove it by hand."
    )
