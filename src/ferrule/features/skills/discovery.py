"""Walks the roots. It runs at every turn, so it only lists and stats, with plain strings."""

# ruff: noqa: PTH112, PTH113, PTH116, PTH119, PTH120, PTH122

import os
import stat
from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from ferrule.config.own_links import is_own_link
from ferrule.config.places import Places
from ferrule.config.switched_off import SkillSwitches
from ferrule.contracts.advice import Fix
from ferrule.contracts.extension import TrustItem
from ferrule.contracts.text import encodable
from ferrule.features.skills.roots import Root
from ferrule.skillfile import MANIFEST, find_manifest
from ferrule.skillfile.skill import CODEX_POLICY

MAX_DEPTH = 8
MAX_GROUPS = 5_000
"""Folders without a skill of their own that are searched under one root."""

_NOT_SKILLS = ("readme.md", "agents.md")
_NOT_GROUPS = ("node_modules", "__pycache__")


class FoundSkill(Struct, frozen=True, gc=False):
    id: str
    path: str
    """The file, as the user knows it."""
    real: str
    folder: str
    """The real folder of its resources. A flat skill has none."""
    version: tuple[int, ...]
    root: Root
    explicit: bool = False
    """The user's settings for another agent leave it to `/ID` and `$ID`."""


class SkillScan(Struct):
    found: list[FoundSkill]
    problems: list[str]
    links: list[TrustItem]
    """The workspace's links that lead outside, trusted or not."""


def discover(
    roots: Sequence[Root], repository: str, is_trusted: Callable[[TrustItem], bool]
) -> SkillScan:
    walk = _Walk(roots, repository, is_trusted)
    for root in roots:
        walk.root(root)
    return walk.scan


def without_switched_off(found: list[FoundSkill], places: Places) -> list[FoundSkill]:
    """Applies other agents' settings to the skills in the folders that those agents read."""
    if not any(it.root.source in ("workspace", "home") for it in found):
        return found
    state = SkillSwitches(places).state
    states = ((it, state(it.id, it.root.path, it.folder)) for it in found)
    return [
        it if said == "on" else replace(it, explicit=True) for it, said in states if said != "off"
    ]


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class _Walk:
    def __init__(
        self, roots: Sequence[Root], repository: str, is_trusted: Callable[[TrustItem], bool]
    ) -> None:
        self.scan = SkillScan([], [], [])
        self._repository = repository
        self._is_trusted = is_trusted
        self._others = [root.path for root in roots if root.source != "workspace"]
        self._seen: set[str] = set()

    def root(self, root: Root) -> None:
        if (listed := root.listed()) is not None:
            fix = f"Use {Fix('capability', 'update', root.assigned.id)}." if root.assigned else ""
            for skill_id, folder in listed:
                if self._folder(skill_id, folder, folder, root):
                    continue
                if os.path.isfile(folder):  # A Gemini extension's instructions.
                    self._file(skill_id, folder, folder, "", root)
                else:
                    self.scan.problems.append(f"There is no skill at {folder}. {fix}")
            return
        if not os.path.lexists(root.path):
            if root.source == "extra":
                self.scan.problems.append(
                    f"There are no skills at {root.path}. Check {Fix('setting', 'skills')}."
                )
            return
        real = self._resolve(root.path, root)
        if real is None or real in self._seen:
            return
        name = os.path.basename(root.path)
        if root.source != "extra":
            self._tree(root, real)
        elif not os.path.isdir(real):
            if name.lower() == "skill.md":
                folder = os.path.dirname(root.path)
                self._folder(os.path.basename(folder), folder, os.path.realpath(folder), root)
            else:
                self._file(os.path.splitext(name)[0], root.path, real, "", root)
        elif not self._folder(os.path.basename(real), root.path, real, root):
            self._tree(root, real)

    @cached_property
    def _open(self) -> list[str]:
        """Where else the workspace's links may lead with no trust."""
        return [os.path.realpath(path) for path in self._others]

    def _tree(self, root: Root, real: str) -> None:
        """Breadth first, so that of two skills with one id the shallower wins."""
        self._seen.add(real)
        groups = deque([(root.path, real, 0)])
        for _ in range(MAX_GROUPS):
            if not groups:
                return
            path, real, depth = groups.popleft()
            if depth > MAX_DEPTH:
                self.scan.problems.append(
                    f"{path} is not searched for skills: it is more than {MAX_DEPTH} folders deep. "
                    f"Name it with {Fix('setting', 'skills')}."
                )
                continue
            for entry in self._listing(path):
                if group := self._entry(entry, real, depth, root):
                    groups.append((entry.path, group, depth + 1))
        self.scan.problems.append(
            f"The search for skills in {root.path} stopped after {MAX_GROUPS:,} folders that are "
            f"not skills. Move those away, or name the right folder with "
            f"{Fix('setting', 'skills')}."
        )

    def _listing(self, path: str) -> list[os.DirEntry[str]]:
        """Links come last, so that a skill with two paths is known by its own name."""
        try:
            with os.scandir(path) as entries:
                return sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name))
        except NotADirectoryError:
            return []
        except OSError as error:
            self.scan.problems.append(f"{path} is not searched for skills: {error.strerror}.")
            return []

    def _entry(self, entry: os.DirEntry[str], parent: str, depth: int, root: Root) -> str | None:
        """Takes a skill, or gives the real path of a folder to search."""
        name = entry.name
        if name[0] == "." or name in _NOT_GROUPS:
            return None
        flat = depth == 0 and name[-3:].lower() == ".md" and name.lower() not in _NOT_SKILLS
        real: str | None = f"{parent}/{name}"
        if entry.is_symlink():
            if is_own_link(entry) or (not flat and os.path.isfile(entry.path)):
                return None
            real = self._resolve(entry.path, root)
        if real is None or real in self._seen or within(parent, real):
            return None
        if not entry.is_dir():
            if flat:
                self._file(name[:-3], entry.path, real, "", root)
            return None
        self._seen.add(real)
        return None if self._folder(name, entry.path, real, root) else real

    def _folder(self, skill_id: str, path: str, real: str, root: Root) -> bool:
        """Whether the folder is a skill."""
        name = MANIFEST
        try:
            status = os.lstat(f"{path}/{name}")
        except OSError:
            manifest = find_manifest(path)
            if manifest is None:
                return False
            name, status = manifest.name, None
        file = f"{path}/{name}"
        if status and stat.S_ISREG(status.st_mode):
            self._file(skill_id, file, f"{real}/{name}", real, root, status)
        elif target := self._resolve(file, root):
            self._file(skill_id, file, target, real, root)
        return True

    def _file(
        self,
        skill_id: str,
        path: str,
        real: str,
        folder: str,
        root: Root,
        status: os.stat_result | None = None,
    ) -> None:
        if real in self._seen:
            return
        self._seen.add(real)
        if root.source == "workspace" and not real.lower().endswith(".md"):
            # Or a cloned repository could have the user's `.env` sent as a description.
            self.scan.problems.append(f"{path} is skipped: it links to {real}, not to Markdown.")
            return
        try:
            status = status or os.stat(real)
        except OSError as error:
            self.scan.problems.append(f"{path} is skipped: {error.strerror}.")
            return
        policy = f"{folder}/{CODEX_POLICY}"
        changed = os.stat(policy).st_ctime_ns if folder and os.access(policy, os.F_OK) else 0
        version = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, changed)
        self.scan.found.append(FoundSkill(encodable(skill_id), path, real, folder, version, root))

    def _resolve(self, path: str, root: Root) -> str | None:
        """The real path, unless the link dangles or needs trust that it lacks."""
        try:
            real = os.path.realpath(path, strict=True)
        except OSError as error:
            self.scan.problems.append(
                f"{path} is skipped: it is a dangling link ({error.strerror}). Mend or remove it."
            )
            return None
        if (
            root.source != "workspace"
            or within(real, self._repository)
            or any(within(real, it) for it in self._open)
        ):
            return real
        item = _link_item(os.path.relpath(path, self._repository), real)
        self.scan.links.append(item)
        if self._is_trusted(item):
            self._open.append(real)
            return real
        self.scan.problems.append(
            f"{path} is held: it links out of the workspace, to {real}. "
            f"Run {Fix('trust')} to use it."
        )
        return None


def _link_item(name: str, target: str) -> TrustItem:
    """The repository chooses the target but not its content, so the target is what is approved."""
    import hashlib

    digest = hashlib.sha256(os.fsencode(target)).hexdigest()
    return TrustItem(encodable(name), digest, encodable(f"A link to skills in {target}"))
