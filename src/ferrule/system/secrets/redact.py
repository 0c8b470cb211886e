"""Keeps credentials out of results, journals and logs, in time that is linear in the text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import pairwise

from ferrule.system.secrets.private_keys import KeyLines
from ferrule.system.secrets.secret_names import is_secret_name
from ferrule.system.secrets.secret_values import (
    SHORTEST,
    TEMPLATE,
    URL_PASSWORD,
    is_distinctive,
    secrets_in,
)

__all__ = ["MARK", "Redactor", "Stream", "is_secret_name"]

MARK = "[REDACTED]"

_STRETCH = 1 << 17
"""Text is taken this much at a time, because a pattern keeps every other thread waiting."""
_FRAGMENT = 12
"""A stretch of a long secret is found if it covers one of its fragments of this length."""
_FEW = 400
"""Up to so many fragments, a search for each beats one look at each place in the text."""
_START = 6

# Each shape comes with text that every match holds, because a substring test is far cheaper.
# A pattern consumes a whole run once it has begun, or it would try again from inside that run.
_TOKENS = (
    ("sk-", r"sk-(?=[\w-]{20})[a-z_-]*+(?P<secret>[0-9A-Z][\w-]*+)?"),
    ("k_live_", r"[sr]k_live_[A-Za-z0-9]{12,}"),
    ("gh", r"gh[pousr]_[A-Za-z0-9]{16,}"),
    ("github_pat_", r"github_pat_\w{20,}"),
    ("glpat-", r"glpat-[\w-]{12,}"),
    ("AKIA", r"AKIA[0-9A-Z]{16}\b"),
    ("ASIA", r"ASIA[0-9A-Z]{16}\b"),
    ("AIza", r"AIza[\w-]{20,}"),
    ("xox", r"xox[abprs]-[\w-]{10,}"),
    ("hf_", r"hf_[A-Za-z0-9]{30,}"),
    ("npm_", r"npm_[A-Za-z0-9]{30,}"),
    ("pypi-AgE", r"pypi-AgE[\w-]{20,}"),
    ("gsk_", r"gsk_[A-Za-z0-9]{20,}"),
    ("xai-", r"xai-[A-Za-z0-9]{20,}"),
    (".eyJ", r"eyJ[\w-]*+(?P<secret>\.eyJ[\w-]{10,}+(?:\.[\w-]++)?)?"),
)
# In these only the group is hidden.
_LABELLED = (
    ("://", URL_PASSWORD),
    ("://", r"://((?=[A-Za-z_-]{0,512}+\d)[\w-]{20,512}+)@"),
    (
        "://",
        r"[?&;](?i:password|passwd|pwd|(?:access_|private_|auth_)?token|(?:client_)?secret|"
        r"api_?key)=([\w%~+/=.!*@-]{6,}+)(?![(\[])",
    ),
    ("ation: ", r"Authorization: (?i:basic|bearer|token) ((?![A-Z_]++\b)[\w+/=.~-]{16,})"),
    ("ATION: ", r"AUTHORIZATION: (?i:basic|bearer|token) ([\w+/=.~-]{16,})"),
)


class Redactor:
    """Replaces token shapes, private keys, passwords in URLs, and the secrets that it is told."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._fragments: dict[str, frozenset[tuple[str, int]]] = {}
        """Text to look for, with each secret that holds it and where."""
        self._by_start: dict[str, list[str]] = {}
        self._keys: tuple[bytes, ...] = ()
        for name, value in env.items():
            if is_secret_name(name) and not value.startswith("/"):
                self.add(value)

    def add(self, secret: str) -> None:
        """Also hides this value, unless ordinary text would match: it is short, or a usual word."""
        self._learn(line for line in secret.splitlines() if len(line) >= SHORTEST)
        if len(secret) >= SHORTEST and is_distinctive(secret):
            self._keys = (*{*self._keys, secret.encode(errors="replace")},)

    def finds_a_key_in(self, content: bytes) -> bool:
        """Whether it holds the whole of a value from the environment or from `add`."""
        return any(it in content for it in self._keys)

    def add_file(self, name: str, text: str) -> None:
        """Also hides the secrets among the values in this secret file."""
        self._learn(secrets_in(name, text))

    def __call__(self, text: str) -> str:
        if len(text) <= _STRETCH:
            return self._without_values(KeyLines(MARK)(text))
        return self.stream().feed(text, final=True)

    def stream(self) -> "Stream":
        keys = KeyLines(MARK)
        return Stream(lambda text: self._without_values(keys(text)))

    def _learn(self, secrets: Iterable[str]) -> None:
        fragments = self._fragments
        for secret in filter(is_distinctive, secrets):
            if "-----" not in secret and secret not in MARK:
                for fragment, place in _fragments_of(secret):
                    fragments[fragment] = fragments.get(fragment, frozenset()) | {(secret, place)}
                    self._by_start.setdefault(fragment[:_START], []).append(fragment)

    def _present(self, text: str) -> list[str]:
        candidates: Iterable[str] = list(self._fragments)  # Another thread may be adding to it.
        if len(self._fragments) > _FEW:
            starts = {text[at : at + _START] for at in range(len(text))}
            candidates = {it for start in starts for it in self._by_start.get(start, ())}
        return [it for it in candidates if it in text]

    def _without_values(self, text: str) -> str:
        fragments = self._fragments
        if present := self._present(text):
            spans = [span for it in present for span in _spans(text, it, fragments[it])]
            text = _hidden(text, spans)
        for clue, pattern in _LABELLED:
            if clue in text:
                text = _compiled(pattern).sub(_mark_group, text)
        for clue, pattern in _TOKENS:
            if clue in text:
                text = _compiled(pattern).sub(_mark_token, text)
        return text


class Stream:
    """Redacts text that comes in pieces. It holds back a line until that is whole."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._held = ""

    def feed(self, text: str, *, final: bool = False) -> str:
        text, cuts = self._held + text, [0]
        while len(text) - cuts[-1] > _STRETCH:
            cuts.append(_boundary(text, cuts[-1], cuts[-1] + _STRETCH))
        end = len(text) if final else max(text.rfind("\n") + 1, text.rfind("\r") + 1, cuts[-1])
        self._held, done, copied = text[end:], [], 0
        for start, stop in pairwise([*cuts, end]):
            # What has no secret is not copied, since a text may take tens of megabytes.
            if (piece := text[start:stop]) and (clean := self._redact(piece)) != piece:
                done += [text[copied:start], clean]
                copied = stop
        return "".join([*done, text[copied:end]])


def _boundary(text: str, start: int, end: int) -> int:
    """The best place to cut: where no secret is likely to go on."""
    for separator in ("\n", "\\n", '"', " ", ","):
        if (place := text.rfind(separator, start + _STRETCH // 2, end)) >= 0:
            return place + len(separator)
    return end


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _mark_token(match: re.Match[str]) -> str:
    """Spares a match that starts inside a word, like the `sk-` of `task-…`."""
    before = match.string[max(match.start() - 2, 0) : match.start()]
    inside_word = before[-1:].isalnum() and before not in ("\\n", "\\r", "\\t")
    incomplete = match.re.groups and match["secret"] is None
    return match[0] if inside_word or incomplete else MARK


def _mark_group(match: re.Match[str]) -> str:
    if re.fullmatch(TEMPLATE, match[1]):
        return match[0]
    text = match.string
    return text[match.start() : match.start(1)] + MARK + text[match.end(1) : match.end()]


def _fragments_of(secret: str) -> Iterator[tuple[str, int]]:
    """A long random secret is also found when only a part of it is shown."""
    last = len(secret) - _FRAGMENT
    places = {0, last, *range(0, min(last, 8 * _FRAGMENT), _FRAGMENT)} if last >= 8 else set()
    pieces = [(secret[it : it + _FRAGMENT], it) for it in places]
    random = [it for it in pieces if _looks_random(it[0])]
    yield from random or [(secret, 0)]


def _looks_random(text: str) -> bool:
    """Words, with a number after them or not, change between kinds of character less often."""
    kinds = re.findall(r"[a-z]+|[A-Z][a-z]*|\d+", text)
    return len(kinds) >= 4 and len(set(text)) > 5 and sum(map(len, kinds)) >= len(text) - 1


def _spans(
    text: str, fragment: str, owners: Iterable[tuple[str, int]]
) -> Iterator[tuple[int, int]]:
    """Each place of the fragment, grown both ways for as long as the text follows the secret."""
    start = text.find(fragment)
    while start >= 0:
        reached = start + len(fragment)
        for secret, place in owners:
            after = _agreeing(text[start : start + len(secret) - place], secret[place:])
            before = _agreeing(text[max(start - place, 0) : start][::-1], secret[:place][::-1])
            reached = max(reached, start + after)
            yield start - before, start + after
        start = text.find(fragment, reached)


def _agreeing(one: str, other: str) -> int:
    """The length of their common start."""
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return len(one) if one == other else next(differing, min(len(one), len(other)))


def _hidden(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces.append(text[position:start])
        position = max(position, end)
    return MARK.join([*pieces, text[position:]])
