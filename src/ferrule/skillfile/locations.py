"""Where commands and subagents are defined, and by which names they are known."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.extension import Finding
from ferrule.contracts.setup import Bundle
from ferrule.contracts.text import count, encodable
from ferrule.skillfile.prompts import prompt_files

_MOST_NAMED = 5


class Location(Struct, frozen=True):
    path: Path
    root: Path
    """The folder that was searched, or the file itself."""
    scope: str
    """`project`, `user`, or a bundle's name."""
    bundle: Bundle | None
    stamp: bytes
    """Changes with the file."""


class PromptSources(Struct, frozen=True):
    config: Config
    bundles: Callable[[], Sequence[Bundle]]
    is_closed: Callable[[Path], bool]
    """Whether a file is secret or denied."""

    def locate(self, kind: Literal["commands", "agents"], warn: Warn) -> Iterator[Location]:
        """In the order in which they win: the project's, the user's, then the bundles'."""
        places, seen = self.config.places, set()
        for root, scope, bundle in self._roots(kind):
            for path in prompt_files([root], kind):
                if bundle and path in bundle.files_off:
                    continue
                if scope == "project" and not bundle and not self._is_own(path):
                    why = "it links out of the repository, or to a closed file"
                    warn(f"{places.shown(path)} is not read: {why}.")
                    continue
                try:
                    status = path.stat()
                except OSError:
                    continue
                if (key := (scope, status.st_dev, status.st_ino, path.name)) not in seen:
                    seen.add(key)
                    stamp = f"{path} {status.st_ino} {status.st_size} {status.st_ctime_ns}"
                    yield Location(path, root, scope, bundle, os.fsencode(stamp))

    def findings(self, kind: str, files: Iterable[tuple[Location, Sequence[str]]]) -> list[Finding]:
        """Takes each file with its keys that have no effect. Gives a line per folder and key."""
        shown = self.config.places.shown
        folders: Counter[str] = Counter()
        alike = defaultdict[str, list[str]](list)
        for place, keys in files:
            folders[f"The plugin {place.scope}" if place.bundle else shown(place.root)] += 1
            for key in keys:
                alike[key].append(shown(place.path))
        by_files = defaultdict[str, list[str]](list)
        for key, paths in alike.items():
            more = f" and {len(paths) - _MOST_NAMED} more" if paths[_MOST_NAMED:] else ""
            by_files[", ".join(paths[:_MOST_NAMED]) + more].append(key)
        partly = [
            f"{names}: partly unsupported. No effect: {', '.join(keys)}."
            for names, keys in by_files.items()
        ]
        read = [f"{folder}: read, {count(n, kind[:-1])}." for folder, n in folders.items()]
        return [Finding(kind, "info", it) for it in read] + [
            Finding(kind, "warning", encodable(it)) for it in partly
        ]

    def _roots(self, kind: str) -> Iterator[tuple[Path, str, Bundle | None]]:
        places = self.config.places
        for folder in reversed(places.project_folders()):
            yield from (
                (places.borrowed(folder / it / kind), "project", None)
                for it in (".ferrule", ".claude")
            )
        if not self.config.settings.bare:
            yield from ((it, "user", None) for it in (places.user_file(kind), places.claude / kind))
        for bundle in self.bundles():
            yield from ((path, bundle.name, bundle) for path in getattr(bundle, kind))

    def _is_own(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return real == path or (
            real.is_relative_to(self.config.places.repository) and not self.is_closed(real)
        )


def command_name(path: Path, root: Path) -> str:
    """`git/ship.md` is `git:ship`."""
    parts = path.relative_to(root).parts or (path.name,)
    return "-".join(encodable(":".join(parts).rpartition(".")[0]).split())


def by_name(
    named: Sequence[tuple[str, Location]], taken: Iterable[str] = ()
) -> tuple[Mapping[str, int], Mapping[str, int]]:
    """Positions in the list by each one's own name, and by the shorter names that are clear.

    A bundle's part is `BUNDLE:NAME`. So is a file whose name is taken, with its scope for that.
    """
    used, own = set(taken), dict[str, int]()
    for position, (name, place) in enumerate(named):
        scoped = f"{place.scope}:{name}"
        own.setdefault(scoped if place.bundle or name in used else name, position)
        used |= set() if place.bundle else {name}
    shorter = [
        (short, position)
        for name, position in own.items()
        for short in {named[position][0], name.rpartition(":")[2]}
    ]
    uses = Counter(short for short, _ in shorter)
    uses.update(it.partition(":")[2] for it in used if it not in own)  # A plugin's skills.
    return own, {it: at for it, at in shorter if uses[it] == 1 and it not in used and it not in own}
