"""Names the files that a prompt speaks of in words, for a model too small to look for them."""

import itertools
from collections.abc import Callable
from pathlib import Path, PurePath

from ferrule.contracts.messages import Note
from ferrule.search.words import Analyser, is_common
from ferrule.system.walk import walk

_MOST_FILES = 2_000
_MOST_SCANNED = 2_000
_MOST_NAMED = 3


def hint(prompt: str, workspace: Path, is_secret: Callable[[Path], bool]) -> Note | None:
    """The files whose names the prompt holds all the words of, or else such folders."""
    words = Analyser()
    said = words.count(prompt[:_MOST_SCANNED]).keys()

    def is_meant(path: PurePath) -> bool:
        terms = words.count(path.stem).keys()
        return terms <= said and not all(map(is_common, terms))

    names = itertools.islice(walk(workspace), _MOST_FILES)
    paths = [PurePath(it) for it in names if "/." not in f"/{it}" and it.isprintable()]
    files = [str(it) for it in paths if is_meant(it) and not is_secret(workspace / it)]
    folders = [f"{it}/" for it in dict.fromkeys(path.parent for path in paths) if is_meant(it)]
    lines = "".join(f"\n- {name}" for name in (files or folders)[:_MOST_NAMED])
    return Note(f"Files that may be meant:{lines}") if lines else None
