"""Finds the secrets that are written out in a server's entry, in place of a variable."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec

from ferrule.mcpclient.entry import ServerEntry
from ferrule.system.secrets.redact import MARK
from ferrule.system.secrets.secret_names import is_secret_name
from ferrule.system.secrets.secret_values import is_credential, is_distinctive, secrets_in

_REFERENCE = r"\$\{(?:env:)?\w+(?::-([^}]*))?\}"
_HEADERS = ("AUTHORIZATION", "COOKIE", "PROXY_AUTHORIZATION")
_HARMLESS_ENDS = ("_FILE", "_PATH", "_DIR", "_URL", "_URI", "_NAME", "_TYPE", "_LIMIT", "_HEADER")


def literal_secrets(entry: Any) -> Iterator[str]:
    """Each one's value. `entry` is plain JSON."""
    for _, name, value in named_values(entry, "", ""):
        literal = without_variables(value)
        if secret := secret_in(name, literal):
            yield secret
        for address in re.findall(r"(?<!\w)\w++://\S+", literal):
            yield from secrets_in("", f"URL={address}")


def literal_hider(entry: ServerEntry) -> Callable[[str], str]:
    """A function that replaces this entry's literal secrets in a text, and nothing else."""
    found = filter(is_distinctive, literal_secrets(msgspec.to_builtins(entry)))
    pattern = "|".join(map(re.escape, sorted(set(found), key=len, reverse=True)))
    return partial(re.sub, pattern, MARK) if pattern else str


def without_variables(value: str) -> str:
    """A variable's default stays, since it is as literal as any other text."""
    return re.sub(_REFERENCE, lambda reference: reference[1] or "", value)


def secret_in(name: str, literal: str) -> str:
    """The secret in a value, going by its looks and the name that it is given under. Else ""."""
    bare = re.sub(r"(?i)^(bearer|basic|token)\b", "", literal).strip(" :")
    is_named = _names_a_secret(name) and not bare.startswith(("/", "~/"))
    return bare if is_named or is_credential(name.strip("-"), bare) else ""


def _names_a_secret(name: str) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).strip("_").upper()
    return name in _HEADERS or (is_secret_name(name) and not name.endswith(_HARMLESS_ENDS))


def named_values(value: Any, field: str, name: str) -> Iterator[tuple[str, str, str]]:
    """Each text with its place and the name that it is given under: a key, a flag or a query's."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key != "allowTools":
                yield from named_values(item, f"{field}.{key}", key)
    elif isinstance(value, list | tuple):
        for index, (before, item) in enumerate(zip(("", *value), value, strict=False)):
            flagged = re.fullmatch(r"--?[\w-]+", str(before)) and not str(item).startswith("-")
            yield from named_values(item, f"{field}[{index}]", before if flagged else "")
    elif isinstance(value, str):
        yield field, name, value
        pairs = re.findall(r"(?:^|[?&;])([\w-]{1,80})(?:=|:(?!//) ?)(?=([^&;]*))", value)
        # JSON within a text, at any depth of quoting, and also where it is not quite valid.
        pairs += re.findall(r"""["']([\w-]{1,80})\\*["']\s*:\s*\\*["']([^"'\\]*)""", value)
        yield from ((field, key, item) for key, item in pairs)
