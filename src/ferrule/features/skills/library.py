"""A project's skills, kept in step with the disk."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.catalog.storage.assigned import AssignedSkills
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.trust import Trust
from ferrule.contracts.extension import TrustItem
from ferrule.contracts.served import ServedSkill
from ferrule.contracts.text import count, encodable
from ferrule.features.skills.discovery import FoundSkill, discover, within, without_switched_off
from ferrule.features.skills.roots import (
    FolderRoot,
    Root,
    ServerRoot,
    configured_roots,
    package_roots,
    with_catalog,
)
from ferrule.features.skills.snapshot import SkillSnapshot
from ferrule.policy.book import RuleBook
from ferrule.search import Index

if TYPE_CHECKING:
    from ferrule.catalog.types.reports import FileEntry

SHOWN_PROBLEMS = 5
MAX_SIBLINGS = 64
"""More readable folders than this in one place are given as their parent."""

_State = list[tuple[Root, int | None]]


class Library:
    def __init__(
        self,
        config: Config,
        index: Index,
        trust: Trust,
        warn: Warn,
        assigned: Callable[[], Sequence[AssignedSkills]],
        rules: Callable[[], RuleBook],
    ) -> None:
        self._rules = rules
        self.index = index
        self.auto_match = config.settings.auto_match
        self.places = config.places
        self.root = config.places.root
        self._config = config
        self._trust = trust
        self._warn = warn
        self._assigned = assigned
        self._snapshot: SkillSnapshot | None = None
        self._scanned: _State = []
        self._folders: tuple[_State, list[Path]] | None = None
        self.served: Callable[[], Sequence[ServedSkill]] = tuple
        """Gives the skills of the session's MCP servers."""
        self._servers: tuple[Sequence[ServedSkill], list[Root]] = ((), [])
        self._packages: list[Root] = []
        self._reported: set[str] = set()

    def snapshot(self) -> SkillSnapshot:
        """The last scan, or a new one if a root or the catalog has visibly changed."""
        if (state := self._state()) == self._scanned and self._snapshot:
            return self._snapshot
        return self._scan(state, self._rules())

    async def refresh(self, *, thorough: bool = True) -> SkillSnapshot:
        """Scans off the event loop. Unless `thorough`, only if a root or a rule has changed."""
        state, rules, known = self._state(), self._rules(), self._snapshot
        if known and known.rules is rules and state == self._scanned and not thorough:
            return known
        if all(changed is None for _, changed in state):
            return self._scan(state, rules)
        return await self.index.offload(lambda: self._scan(state, rules))

    def enter(self, path: Path) -> list[Path]:
        """Adds the skills of the folders on the way to a path, and returns those that had any."""
        workspace, path = self.places.workspace, Path(os.path.realpath(path))
        if not path.is_relative_to(workspace):
            return []
        names = takewhile(_is_package, path.relative_to(workspace).parts)
        folders = list(accumulate(names, Path.joinpath, initial=workspace))[1:]
        return [folder for folder in folders if self.add_package(folder)]

    def add_package(self, folder: Path) -> bool:
        """Whether the folder has skills that were not known."""
        if not folder.is_relative_to(self.places.workspace):
            return False
        new = [
            it for it in package_roots(folder, self.places.workspace) if it not in self._packages
        ]
        self._packages += new
        return bool(new)

    def at(self, path: Path) -> SkillSnapshot:
        """The skills in a folder or a file that is none of the roots."""
        scan = discover([FolderRoot(str(path), "extra")], str(path), lambda _: False)
        if path.name != "skills" and any(it.folder for it in scan.found):
            scan.found = [it for it in scan.found if it.folder]  # A repository's notes are none.
        uses = Counter(it.id for it in scan.found)
        scan.found = [replace(it, id=it.path) if uses[it.id] > 1 else it for it in scan.found]
        return SkillSnapshot(self.index, scan, self._rules())

    async def in_files(self) -> "list[FileEntry]":
        """The skills that are neither the catalog's nor a server's. The workspace's own win."""
        from ferrule.catalog.types.reports import FileEntry

        shown, skills = self._config.places.shown, (await self.refresh()).all.ordered
        return [
            FileEntry(
                it.id,
                "skill",
                shown(Path(it.file.path)),
                it.description,
                wins=it.file.root.source == "workspace",
            )
            for it in skills
            if not (it.file.root.assigned or it.served)
        ]

    def report(self) -> None:
        """Warns of the first few problems that it has not warned of before."""
        new = [text for text in self.snapshot().problems if text not in self._reported]
        self._reported.update(new)
        for text in new[:SHOWN_PROBLEMS]:
            self._warn(encodable(text))
        if rest := new[SHOWN_PROBLEMS:]:
            self._warn(
                f"Skills have {count(len(rest), 'more warning')}. Run `ferrule skills check`."
            )

    def folders(self) -> Iterable[Path]:
        """The real folders that tools and the sandbox may read. A plugin's counts whole."""
        snapshot = self.snapshot()
        if self._folders is None or self._folders[0] is not self._scanned:
            trees = dict.fromkeys(root.path for root, _ in self._scanned if root.assigned)
            home = os.path.realpath(self._config.places.home)
            self._folders = (self._scanned, [*_readable(snapshot, home), *map(Path, trees)])
        return self._folders[1]

    def links(self) -> list[TrustItem]:
        """The project's links to skills outside it, which need trust."""
        return list(map(self._link_item, self.snapshot().scan.links))

    def _link_item(self, item: TrustItem) -> TrustItem:
        """A scan names them from the repository, and trust from the workspace."""
        places = self._config.places
        return replace(item, name=os.path.relpath(places.repository / item.name, places.workspace))

    @cached_property
    def _roots(self) -> list[Root]:
        return configured_roots(self._config)

    def _state(self) -> _State:
        assigned = () if self._config.settings.bare else self._assigned()
        roots = [*with_catalog(self._roots, assigned), *self._packages]
        if (served := self.served()) is not self._servers[0]:
            self._servers = served, [ServerRoot({it.id: it for it in served})] * bool(served)
        roots += self._servers[1]
        return [(root, root.stamp()) for root in roots]

    def _scan(self, state: _State, rules: RuleBook) -> SkillSnapshot:
        scan = discover(
            [root for root, _ in state],
            str(self._config.places.repository),
            lambda item: self._trust.state(self._link_item(item)) == "trusted",
        )
        scan.found = without_switched_off(scan.found, self._config.places)
        scan.found += (
            FoundSkill(it.id, it.uri, it.uri, "", (int(it.digest, 16),), root)
            for root, _ in state
            if isinstance(root, ServerRoot)
            for it in root.skills.values()
        )
        if self._snapshot is None or (self._snapshot.scan, self._snapshot.rules) != (scan, rules):
            self._snapshot = SkillSnapshot(self.index, scan, rules)
        self._scanned = state
        return self._snapshot


def _is_package(name: str) -> bool:
    """A dependency's skills are a stranger's, and are not taken up by reading its code."""
    return name[0] != "." and name not in ("node_modules", "site-packages", "vendor")


def _readable(snapshot: SkillSnapshot, home: str) -> list[Path]:
    """A root that holds only skills stands for all of them, which keeps a sandbox's rules few."""
    files = [
        skill.file
        for skill in snapshot.all.ordered
        if not (skill.file.root.assigned or skill.served)
    ]
    real = {root: os.path.realpath(root.path) for root in {file.root for file in files}}
    folders: set[str] = set()
    siblings: defaultdict[str, set[str]] = defaultdict(set)
    for file in files:
        root = real[file.root]
        if not file.folder:
            continue
        is_mixed = file.root.path.endswith("/.agents")  # Other programs keep their files there.
        if within(file.folder, root) and not is_mixed and not within(home, root):
            folders.add(root)
        elif file.root.source == "workspace":
            folders.add(file.folder)
        else:
            siblings[file.folder.rpartition("/")[0]].add(file.folder)
    for parent, members in siblings.items():
        many = len(members) > MAX_SIBLINGS and not within(home, parent)
        folders.update([parent] if many else members)
    return [Path(folder) for folder in sorted(folders)]
