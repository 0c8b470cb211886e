"""Adds to the user's own files, and keeps their comments and layout."""

import json
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ferrule.config.document import opening_of, parse_document
from ferrule.config.files import read_text
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.contracts.setup import split_list
from ferrule.mcpclient.forms import SECTIONS, is_entry
from ferrule.system.disk.files import write_atomic
from ferrule.system.protected import real

FILES = {"rules": "config.toml", "hook": "hooks.json", "server": "mcp.json"}


def own_text(places: Places, name: str) -> str:
    path = places.user_file(name)
    return read_text(path) if path.exists() else ""


def change(places: Places, name: str, edit: Callable[[str], str], *, secret: bool = False) -> Path:
    """A nullray file is carried over, because it is no longer read once ours exists."""
    path = places.config / name
    text = edit(own_text(places, name))
    if path.exists() and b"\r\n" in path.read_bytes():
        text = text.replace("\n", "\r\n")
    write_atomic(real(path), text.encode(), private=secret or not path.exists())
    return path


def with_value(text: str, origin: object, keys: Sequence[str], value: Any) -> str:
    """JSON with a value under these keys. If a list is there already, `value` joins it."""
    there, depth = parse_document(text, origin).value, 0
    if not there and "{" not in text:
        text = f"{text}{{\n}}\n"
    while depth < len(keys) and isinstance(there, dict) and keys[depth] in there:
        there, depth = there[keys[depth]], depth + 1
    if not isinstance(there, list if depth == len(keys) else dict):
        raise FerruleError(f"{origin}: nothing can be added to {'.'.join(keys[:depth])}. Mend it.")
    for key in reversed(keys[depth:]):
        value = {key: value}
    inner = json.dumps(value, indent=2, ensure_ascii=False)[1:-1].rstrip()
    at = opening_of(text, keys[:depth])
    added = textwrap.indent(inner, "  " * depth) + ("," if there else "")
    return text[:at] + added + text[at:]


def with_rules(text: str, lists: Mapping[str, Sequence[str]]) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    for verdict, rules in lists.items():
        key = next((it for it in document if it.lower() == verdict), verdict)
        if not isinstance(old := document.get(key, ""), list):
            document[key] = tomlkit.item(split_list(str(old))).multiline(True)
        listed = document[key]
        listed.extend([rule for rule in dict.fromkeys(rules) if rule not in listed])
    return tomlkit.dumps(document)


def keys_in(keys: tuple[str, ...], there: Json) -> tuple[str, ...]:
    """The keys as this file spells them, since it keeps the form that it has."""
    if keys[0] in there or keys[0] == "projects":
        return keys
    if keys[0] == "hooks":
        return keys[1:] if keys[1] in there and isinstance(there[keys[1]], list) else keys
    section = next((it for it in SECTIONS if it != "mcp" and table(there, it)), None)
    if section:
        return section, *keys[1:]
    return keys[1:] if any(map(is_entry, there.values())) else keys
