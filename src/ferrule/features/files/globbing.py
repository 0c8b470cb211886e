"""Glob patterns, and the matching files that a listing of the project leaves out."""

import itertools
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from ferrule.contracts.errors import FerruleError, ToolError
from ferrule.system.tree import globs

_SECONDS = 2


def matcher(pattern: str) -> Callable[[str], bool]:
    """Tests relative paths. A pattern with no slash matches at any depth."""
    try:
        matches = globs.matcher(Path("/top"), [pattern], below=False)
    except FerruleError as error:
        raise ToolError(f"The pattern cannot be used: {error}. Use fewer.") from None
    return lambda name: matches(f"/top/{name}")


def every_match(root: Path, pattern: str) -> Iterator[str]:
    """Ignored files and links too, shallow ones first. It gives up after a short time."""
    *above, _ = pattern.split("/")
    plain = itertools.takewhile(lambda part: not re.search(r"[*?\[{\\]|^\.*$", part), above)
    start, matches = "".join(f"{part}/" for part in plain), matcher(pattern)
    if not (root / start).resolve().is_relative_to(root.resolve()):
        return
    folders, deadline = deque([start]), time.monotonic() + _SECONDS
    while folders and time.monotonic() < deadline:
        folder = folders.popleft()
        try:
            entries = list(os.scandir(root / folder))
        except OSError:
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders += [] if entry.name == ".git" else [f"{folder}{entry.name}/"]
            elif matches(folder + entry.name):
                yield folder + entry.name
