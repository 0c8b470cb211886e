"""What a confined child may see, whichever backend enforces it."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ferrule.contracts.reach import Destination
from ferrule.system.network.gate import HostGate
from ferrule.system.protected import GIT_SETTINGS, SETTINGS, git_folders, real
from ferrule.system.sandbox.registries import Registries
from ferrule.system.sandbox.toolchains import git_user_files, toolchain_paths
from ferrule.system.tree.survey import SensitiveFiles

Network = Literal["off", "loopback", "open"]
"""`loopback` is a network of its own, which the session's commands share."""

_MOST_NESTED_SETTINGS = 200
"""Each is a mount. A change to any beyond them is still reported."""


class DeniedPaths(Struct, frozen=True):
    """The real paths that the user's deny rules cover."""

    hidden: tuple[Path, ...] = ()
    read_only: tuple[Path, ...] = ()


class ClosedKind(Struct, frozen=True):
    """A kind of file to look for in git's history."""

    key: str
    """It differs whenever `has` does."""
    has: Callable[[Path], bool]
    are_secrets: bool = False


class SandboxSpec(Struct, frozen=True, kw_only=True):
    workspace: Path
    repository: Path
    home: Path
    config: Path
    state: Path
    data: Path
    cache: Path
    mode: Literal["warn", "strict", "off"] = "warn"
    backend: Literal["auto", "bubblewrap", "landlock"] = "auto"
    extra_ro: tuple[Path, ...] = ()
    extra_rw: tuple[Path, ...] = ()
    network: bool = True
    readable: Callable[[], Iterable[Path]] = tuple
    """Skill folders, and the session's scratch folder."""
    added: Callable[[], Iterable[Path]] = tuple
    """More folders that count as part of the workspace."""
    finder: Callable[[], Callable[[], DeniedPaths] | None] = lambda: None
    """If paths are denied, gives a search for them that may run in a thread."""
    denied_kind: Callable[[], ClosedKind | None] = lambda: None
    """The files that deny rules close, if there are such rules."""
    denies_host: Callable[[Destination], str] = lambda to: ""
    """Gives the rule that forbids a host, if one does."""


class Access(Struct, frozen=True, kw_only=True):
    """How one child's sandbox differs from the usual one."""

    read_only: bool = False
    """It can write nothing but its temporary folder."""
    network: Network = "open"
    """The user's setting can turn `open` into `off`."""
    hosts: HostGate | None = None
    """Lets it make the TCP connections that this allows, though its network is not open."""
    bare: bool = False
    """For a stranger's program. It reads the system and the workspace, and gets no other path."""
    temporary: Path | None = None
    """A temporary folder in place of the session's."""
    skills: bool = True
    """False leaves out the skill and scratch folders, each of which takes time to grant."""
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    """Real paths of files and folders whose content it must not see."""
    frozen: tuple[Path, ...] = ()
    """Real paths that it must not change."""
    pinned: tuple[Path, ...] = ()
    """Real paths that must stay where they are, so it cannot move a folder above one."""
    opened: tuple[Path, ...] = ()
    """Real paths of configuration that it may change after all."""
    replaced: Mapping[Path, Path] = {}
    """Real paths of files in whose place it sees another file."""
    ruled: bool = True
    """False for the user's own programs, which deny rules are not about."""


class View(Struct, frozen=True):
    """Real paths that exist. Of two nested ones, the inner one counts."""

    read: frozenset[Path]
    write: frozenset[Path]
    protected: frozenset[Path]
    """Read-only, though inside a writable folder."""
    hidden: frozenset[Path]
    """Out of reach, though inside a granted folder."""
    links: Mapping[Path, Path]
    """Other names under which granted paths are known."""
    temporary: Path
    network: Network
    replaced: Mapping[Path, Path] = {}
    hosts: HostGate | None = None
    terminals: bool = False
    """It may make terminals, even where that opens the user's own to it."""

    def shows(self, path: Path) -> bool:
        return within(real(path), self.read | self.write)


def within(path: Path, folders: Collection[Path]) -> bool:
    return path in folders or below(path, folders)


def below(path: Path, folders: Collection[Path]) -> bool:
    # Making each parent is slow, and this is asked for every skill folder at every command.
    if len(folders) < 8:
        parts = path.parts
        return any(
            len(it.parts) < len(parts) and parts[: len(it.parts)] == it.parts for it in folders
        )
    return any(parent in folders for parent in path.parents)


class Layout:
    """Turns a spec into views. What cannot change during a session is looked up once."""

    def __init__(self, spec: SandboxSpec, env: Mapping[str, str]) -> None:
        self._spec = spec
        self._env = env

    @cached_property
    def caches(self) -> Path:
        """One for each workspace, so that no project can poison another's packages."""
        import hashlib

        key = hashlib.sha256(bytes(self._spec.workspace)).hexdigest()[:16]
        return self._spec.cache / "sandbox" / key

    @cached_property
    def survey(self) -> SensitiveFiles:
        """Of the workspace, and of the rest of the repository where a child can read that."""
        spec = self._spec
        root = spec.repository if self.git_folders() else spec.workspace
        return SensitiveFiles(lambda: [root, *spec.added()], self._our_own, self.git_folders)

    @cached_property
    def outside(self) -> SensitiveFiles:
        """Of the other folders that a child can read, such as skills."""
        spec = self._spec

        def roots() -> list[Path]:
            paths = self._implied([*spec.readable(), *self._own_scripts])
            paths |= _existing([*spec.extra_ro, *spec.extra_rw])
            return [it for it in paths.values() if not it.is_relative_to(spec.state)]

        return SensitiveFiles(roots, self._our_own)

    @cached_property
    def _our_own(self) -> list[Path]:
        return [real(self._spec.state), real(self._spec.cache)]

    @cached_property
    def _own_scripts(self) -> list[Path]:
        folders = (self._spec.config, self._spec.config.with_name("nullray"))
        return [folder / name for folder in folders for name in ("hooks", "tools", "skills")]

    @cached_property
    def registries(self) -> Registries:
        return Registries(self._env, self._spec.home, self.registry_copies)

    @property
    def registry_copies(self) -> Path:
        return self.caches.with_name(f"{self.caches.name}-settings")

    def _protected(self) -> list[Path]:
        """A repository that a command makes or clones stays writable, so that it can be removed."""
        spec, entry = self._spec, self._spec.repository / ".git"
        return [
            *(spec.workspace / name for name in SETTINGS),
            *(folder / name for folder in self.git_folders() for name in GIT_SETTINGS),
            *([entry] if entry.is_file() else []),
            *(self.survey.first_settings or ())[:_MOST_NESTED_SETTINGS],
            *(folder / name for folder in spec.added() for name in SETTINGS),
            *(folder / ".git" / name for folder in spec.added() for name in GIT_SETTINGS),
            spec.config,
            spec.data,
        ]

    def view(self, access: Access, temporary: Path) -> View:
        spec = self._spec
        readable, writable = self._bare(access) if access.bare else self._usual(access)
        read, write = set(readable.values()), set(writable.values())
        if access.read_only:
            read, write = read | write, set()
        frozen, hidden = set(access.frozen), set(access.hidden)
        read = {it for it in read | write if it in read or within(it, frozen)}
        write = {it for it in write if not within(it, frozen | hidden)}
        read = {it for it in read if not below(it, hidden)}
        guarded = set(_existing(self._protected()).values() if write else ()) - set(access.opened)
        guarded |= set(_existing(access.frozen).values())
        ours = [spec.state, spec.config, spec.data] if access.bare else [spec.state]
        granted, closed = read | write, [*_existing(ours).values(), *access.hidden]
        # A folder that is mounted by itself cannot be renamed.
        above = {up for it in access.pinned for up in it.parents if below(up, write)}
        pinned = {it for it in above if not within(it, {*guarded, *closed})}
        return View(
            read=frozenset(read - write),
            write=frozenset({*write, *pinned, temporary}),
            protected=frozenset(path for path in guarded if below(path, write)),
            hidden=frozenset(path for path in closed if within(path, granted)),
            links={name: path for name, path in (readable | writable).items() if name != path},
            temporary=temporary,
            network="off" if access.network == "open" and not spec.network else access.network,
            replaced={it: other for it, other in access.replaced.items() if within(it, granted)},
            hosts=access.hosts if spec.network else None,
            terminals=not (access.bare or access.read_only),
        )

    def _usual(self, access: Access) -> tuple[dict[Path, Path], dict[Path, Path]]:
        """What it reads and what it writes, each as real paths by their names."""
        spec = self._spec
        asked = _existing([*spec.extra_ro, *access.read, self.registry_copies])
        readable = self._standing | self._implied(spec.readable() if access.skills else ()) | asked
        own = [spec.workspace, *self.git_folders(), self.caches, *spec.added()]
        return readable, _existing([*own, *spec.extra_rw, *access.write])

    def _bare(self, access: Access) -> tuple[dict[Path, Path], dict[Path, Path]]:
        spec, git = self._spec, self.git_folders()
        top = spec.repository if git else spec.workspace
        project = [] if within(real(spec.home), [top]) else [top, *git]
        writable = _existing(access.write)
        if within(top, set(writable.values())):
            writable |= _existing(git)
        # A server that `npx` or `uvx` fetches must not ask the public registry for a private name.
        registries = self._implied([self.registry_copies, *self.registries.readable()])
        return self._toolchains | registries | _existing([*project, *access.read]), writable

    def git_folders(self) -> list[Path]:
        # A home folder kept in git does not make its history part of every project below it.
        spec = self._spec
        if spec.repository != spec.workspace and real(spec.home).is_relative_to(spec.repository):
            return []
        return git_folders(spec.repository)

    @cached_property
    def _toolchains(self) -> dict[Path, Path]:
        return self._implied(toolchain_paths(self._env, self._spec.home))

    @cached_property
    def _standing(self) -> dict[Path, Path]:
        spec = self._spec
        settings = [*git_user_files(self._env, spec.home), *self.registries.readable()]
        paths = self._toolchains | self._implied([*settings, *self._own_scripts])
        return paths | ({spec.repository: spec.repository} if self.git_folders() else {})

    def _implied(self, paths: Iterable[Path]) -> dict[Path, Path]:
        """Grants that the user did not spell out never open the home folder.

        Nor do they start in the workspace, where a child could swap them for a symlink.
        """
        home, workspace = real(self._spec.home), [self._spec.workspace]
        return {
            name: path
            for name, path in _existing(paths).items()
            if not within(home, [path]) and not within(name, workspace)
        }


def _existing(paths: Iterable[Path]) -> dict[Path, Path]:
    return {
        Path(os.path.normpath(path)): real(path)
        for path in paths
        if path.is_absolute() and os.access(path, os.F_OK)
    }
