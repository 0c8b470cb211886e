"""Keeps literal secrets out of the catalog and the lockfile."""

import re
from collections.abc import Iterator
from typing import Any

from ferrule.contracts.errors import FerruleError
from ferrule.system.secrets.redact import Redactor, is_secret_name
from ferrule.system.secrets.secret_values import SHORTEST, is_credential

_REFERENCE = r"\$\{(?:env:)?\w+(?::-([^}]*))?\}"
_HEADERS = ("AUTHORIZATION", "COOKIE", "PROXY_AUTHORIZATION")
_HARMLESS_ENDS = ("_FILE", "_PATH", "_DIR", "_URL", "_URI", "_NAME", "_TYPE", "_LIMIT", "_HEADER")


def refuse_literal_secrets(entry: Any, where: str, redact: Redactor) -> None:
    """Raises if a server's entry, given as plain JSON, holds a secret in place of a variable."""
    for field, name, value in _values(entry, where, ""):
        if _is_secret(name, value, redact):
            variable = re.sub(r"\W", "_", name).strip("_").upper() or "TOKEN"
            raise FerruleError(
                f"{field} holds a literal secret, which would be stored. Write "
                f"${{{variable}}} there, and set {variable} in the environment."
            )


def secrets_in_command(text: str, redact: Redactor) -> list[str]:
    """The words of a hook's command line or of a rule that are secrets, or hold one."""
    words = [
        it.strip("\"'")
        for it in re.findall(r"""[\w-]+=["'][^"']*|"[^"]*"|'[^']*'|[^\s()]+""", text)
    ]
    found = (it for _, name, it in _values(words, "", "") if _is_secret(name, it, redact))
    return [it for it in found if redact(it) != it or (len(it) >= SHORTEST and "$" not in it)]


def _is_secret(name: str, value: str, redact: Redactor) -> bool:
    # A default is as literal as any other text.
    literal = re.sub(_REFERENCE, lambda reference: reference[1] or "", value)
    bare = re.sub(r"(?i)^(bearer|basic|token)\b", "", literal).strip(" :")
    if bare and _names_a_secret(name) and not bare.startswith(("/", "~/")):
        return True
    has_password = re.search(r"://[^/@\s]*:[^/@\s]+@", literal)
    return bool(has_password) or redact(literal) != literal or is_credential(name.strip("-"), bare)


def _names_a_secret(name: str) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).strip("_").upper()
    return name in _HEADERS or (is_secret_name(name) and not name.endswith(_HARMLESS_ENDS))


def _values(value: Any, field: str, name: str) -> Iterator[tuple[str, str, str]]:
    """Each text with its place and the name that it is given under: a key, a flag or a query's."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key != "allowTools":
                yield from _values(item, f"{field}.{key}", key)
    elif isinstance(value, list | tuple):
        for index, (before, item) in enumerate(zip(("", *value), value, strict=False)):
            flagged = re.fullmatch(r"--?[\w-]+", str(before)) and not str(item).startswith("-")
            yield from _values(item, f"{field}[{index}]", before if flagged else "")
    elif isinstance(value, str):
        yield field, name, value
        pairs = re.findall(r"(?:^|[?&;])([\w-]{1,80})(?:=|:(?!//) ?)(?=([^&;]*))", value)
        # JSON within a text, at any depth of quoting, and also where it is not quite valid.
        pairs += re.findall(r"""["']([\w-]{1,80})\\*["']\s*:\s*\\*["']([^"'\\]*)""", value)
        yield from ((field, key, item) for key, item in pairs)
