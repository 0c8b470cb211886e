"""Keeps literal secrets out of the catalog and the lockfile."""

import re
from collections.abc import Iterator
from typing import Any

from ferrule.contracts.errors import FerruleError
from ferrule.system.secrets.redact import Redactor, is_secret_name

_REFERENCE = r"\$\{(?:env:)?\w+(?::-([^}]*))?\}"
_HEADERS = ("AUTHORIZATION", "COOKIE", "PROXY_AUTHORIZATION")
_HARMLESS_ENDS = ("_FILE", "_PATH", "_DIR", "_URL", "_URI", "_NAME", "_TYPE", "_LIMIT", "_HEADER")


def refuse_literal_secrets(entry: Any, where: str, redact: Redactor) -> None:
    """`entry` is a server's entry as plain JSON."""
    for field, name, value in _values(entry, where, ""):
        # A default is as literal as any other text.
        literal = re.sub(_REFERENCE, lambda reference: reference[1] or "", value)
        bare = re.sub(r"(?i)^(bearer|basic|token)\b", "", literal).strip(" :")
        named = bool(bare) and _names_a_secret(name) and not bare.startswith(("/", "~/"))
        if named or redact(literal) != literal or re.search(r"://[^/@\s]*:[^/@\s]+@", literal):
            variable = re.sub(r"\W", "_", name).strip("_").upper() or "TOKEN"
            raise FerruleError(
                f"{field} holds a literal secret, which would be stored. Write "
                f"${{{variable}}} there, and set {variable} in the environment."
            )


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
        for key, item in re.findall(r"(?:^|[?&])([\w-]{1,80})(?:=|:(?!//) ?)([^&]*)", value):
            yield field, key, item
