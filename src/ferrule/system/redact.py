"""Keeps credentials out of results, journals and logs."""

import re
from collections.abc import Mapping
from functools import cache

MARK = "[REDACTED]"

_SECRET_NAME = re.compile(
    r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|PAT)(_|$)"
)
_SHORTEST_SECRET = 8

# Each shape comes with text that every match holds, because a substring test is far cheaper.
_SHAPES = (
    (
        "PRIVATE KEY",
        r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(?:\s|\\[nr])+"
        r"(?:[\w-]+: [^\n]*\s+)*[A-Za-z0-9+/=]{16}(?:[A-Za-z0-9+/=]|\s|\\[nr])*+"
        r"(-----END [A-Z ]*PRIVATE KEY( BLOCK)?-----)?",
    ),
    ("sk-", r"sk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{20,}"),
    ("k_live_", r"[sr]k_live_[A-Za-z0-9]{16,}"),
    ("gh", r"gh[pousr]_[A-Za-z0-9]{30,}"),
    ("github_pat_", r"github_pat_\w{30,}"),
    ("glpat-", r"glpat-[\w-]{20,}"),
    ("AKIA", r"AKIA[0-9A-Z]{16}\b"),
    ("ASIA", r"ASIA[0-9A-Z]{16}\b"),
    ("AIza", r"AIza[\w-]{35}"),
    ("xox", r"xox[abprs]-[\w-]{10,}"),
    ("hf_", r"hf_[A-Za-z0-9]{30,}"),
    ("npm_", r"npm_[A-Za-z0-9]{36}"),
    ("pypi-AgE", r"pypi-AgE[\w-]{40,}"),
    ("gsk_", r"gsk_[A-Za-z0-9]{40,}"),
    ("xai-", r"xai-[A-Za-z0-9]{40,}"),
    ("eyJ", r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}"),
)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _mark(match: re.Match[str]) -> str:
    """Spares a match that starts inside a word, like the `sk-` of `task-…`."""
    before = match.string[max(match.start() - 2, 0) : match.start()]
    inside_word = before[-1:].isalnum() and before not in ("\\n", "\\r", "\\t")
    return match[0] if inside_word else MARK


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable.upper()))


class Redactor:
    """Replaces known token shapes, private keys and the values of secret variables."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._values: list[str] = []
        for name, value in env.items():
            if is_secret_name(name) and not value.startswith("/"):
                self.add(value)

    def add(self, secret: str) -> None:
        """Also hides this value, unless it is so short that ordinary text would match."""
        if len(secret) >= _SHORTEST_SECRET and secret not in self._values:
            self._values = sorted([*self._values, secret], key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MARK)
        for clue, pattern in _SHAPES:
            if clue in text:
                text = _compiled(pattern).sub(_mark, text)
        return text
