"""Matches a written file against the `paths` of a skill."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from ferrule.contracts.errors import FerruleError

if TYPE_CHECKING:
    from wcmatch.glob import WcMatcher

MAX_EXPANSIONS = 1_000
MAX_STARS = 5
"""In one name. Each more multiplies the time that a failing match takes."""


def matches(globs: tuple[str, ...], paths: Sequence[str]) -> bool:
    """Whether one of the relative paths fits. A glob with no slash is for the base name."""
    return any(map(_matcher(globs).match, paths))


@lru_cache(maxsize=16_384)
def _matcher(globs: tuple[str, ...]) -> "WcMatcher[str]":
    from wcmatch import glob

    if any(name.count("*") > MAX_STARS for text in globs for name in re.split("[/,]", text)):
        raise FerruleError(f"its `paths` are not used: a name has more than {MAX_STARS} stars.")
    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE | glob.NEGATE
    patterns = [text.removeprefix("./").lstrip("/") + "**" * text.endswith("/") for text in globs]
    try:
        return glob.compile(patterns, flags=flags, limit=MAX_EXPANSIONS)
    except Exception as error:  # wcmatch does not export the classes that it raises.
        raise FerruleError(f"its `paths` cannot be used: {error}.") from None
