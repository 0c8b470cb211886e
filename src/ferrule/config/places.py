"""Where Ferrule keeps things, and where a nullray set-up kept them."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable
from ferrule.system.disk.files import git_root
from ferrule.system.protected import git_folders

T = TypeVar("T")

_WORKSPACE_IGNORES = "todos/\nscheduled_tasks.json*\n"


def with_nullray_fallback(name: Callable[[str], T], exists: Callable[[T], bool]) -> T:
    """Our name for a thing to read, or nullray's if only that one exists."""
    ours, twin = name("ferrule"), name("nullray")
    return twin if not exists(ours) and exists(twin) else ours


@lru_cache(1_024)
def joined(folder: Path, name: str) -> Path:
    """For what is looked for at every step: to build a path takes longer than to `stat` it."""
    return folder / name


def is_there(path: Path) -> bool:
    """As `os.path.lexists`, in half the time for what is absent, since it raises nothing."""
    return os.access(path, os.F_OK, follow_symlinks=False)


@lru_cache(1_024)
def _beside(folder: Path, name: str) -> Path:
    return folder.parent / name


class Places(Struct, frozen=True):
    workspace: Path
    """A real path."""
    repository: Path
    """The workspace's git root, or the workspace itself."""
    root: Path
    """The top of the project in this checkout. A home folder under git is no project's top."""
    identity: Path
    """What all checkouts of the project share: the main one's root, or a bare git folder."""
    home: Path
    config: Path
    state: Path
    data: Path
    cache: Path
    claude: Path
    """Claude Code's own folder."""
    codex: Path

    @classmethod
    def of(cls, workspace: Path, env: Mapping[str, str]) -> "Places":
        if encodable(str(workspace)) != str(workspace):
            raise FerruleError(
                f"The workspace's path, {workspace}, is not UTF-8, so it cannot be stored or "
                "told to a model. Rename the folder."
            )
        try:
            home = Path(env.get("HOME") or Path.home())
        except RuntimeError:
            raise FerruleError(
                "HOME is not set, and the system knows no home folder for this user. "
                "Set HOME to a folder where Ferrule may keep its settings and sessions."
            ) from None

        def xdg(kind: str, default: str) -> Path:
            value = Path(env.get(f"XDG_{kind}_HOME", ""))
            return (value if value.is_absolute() else home / default) / "ferrule"

        return cls(
            workspace,
            *_tops(workspace, home),
            home,
            xdg("CONFIG", ".config"),
            xdg("STATE", ".local/state"),
            xdg("DATA", ".local/share"),
            xdg("CACHE", ".cache"),
            home / (env.get("CLAUDE_CONFIG_DIR") or ".claude"),
            home / (env.get("CODEX_HOME") or ".codex"),
        )

    def at(self, folder: Path) -> "Places":
        """The same user's places in another folder. A shared path leads to this checkout."""
        workspace = self.local(folder)
        repository, root, identity = _tops(workspace, self.home)
        return replace(
            self, workspace=workspace, repository=repository, root=root, identity=identity
        )

    def shared(self, path: Path) -> Path:
        """The name that a path of this checkout has in all of them. Any other stays as it is."""
        if self.root == self.identity or not path.is_relative_to(self.root):
            return path
        return self.identity / path.relative_to(self.root)

    def local(self, path: Path) -> Path:
        """The reverse of `shared`."""
        if self.root == self.identity or not path.is_relative_to(self.identity):
            return path
        in_another = self.identity in (git_root(path) or self.identity).parents
        return path if in_another else self.root / path.relative_to(self.identity)

    def borrowed(self, path: Path) -> Path:
        """The main checkout's file where a worktree lacks it, as it does all that is untracked."""
        if self.root == self.identity or os.path.lexists(path):
            return path
        return shared if os.path.lexists(shared := self.shared(path)) else path

    @property
    def project_key(self) -> str:
        """Names what stays with this very folder, such as its sessions, in the state folder."""
        return key_of(self.workspace)

    @property
    def worktrees(self) -> Path:
        """Holds the git worktrees that Ferrule makes, in a folder for each project."""
        return Path(os.path.realpath(self.data)) / "worktrees"

    def layers(self) -> tuple[Path, ...]:
        """The folders whose set-up holds here, from the root down to the workspace."""
        return _down_to(self.workspace, self.root)

    def project_files(self, name: str) -> list[Path]:
        """Each layer's file or folder of this name under `.ferrule/`, the nearest last."""
        paths = (self._project_twin(name, folder) for folder in self.layers())
        return [path for path in map(self.borrowed, paths) if os.path.lexists(path)]

    def resolve(self, path: str) -> Path:
        """A path as people and models write it: from the workspace, or from `~`."""
        if "\0" in path:
            raise FerruleError("A path cannot hold a NUL character.")
        return self.home / path[2:] if path.partition("/")[0] == "~" else self.workspace / path

    def project_folders(self) -> tuple[Path, ...]:
        """From the repository down to the workspace. What the home folder holds is the user's."""
        return _down_to(self.workspace, self.repository, self.home)

    def shown(self, path: Path) -> str:
        """A short name for a file of somebody's set-up."""
        in_home = path.is_relative_to(self.home)
        if path.is_relative_to(self.repository) and not self.home.is_relative_to(self.repository):
            return encodable(os.path.relpath(path, self.workspace))
        if path.is_relative_to(self.workspace) and self.workspace != self.home:
            return encodable(str(path.relative_to(self.workspace)))
        return encodable(f"~/{path.relative_to(self.home)}" if in_home else str(path))

    def user_file(self, name: str) -> Path:
        """A file or folder to read in the config folder. It may not exist."""
        return with_nullray_fallback(
            lambda brand: _beside(self.config, f"{brand}/{name}"), is_there
        )

    def project_file(self, name: str) -> Path:
        """A file to read under the workspace's own `.ferrule/`. It may not exist."""
        path = self._project_twin(name, self.workspace)
        return self.contained(path) if os.path.lexists(str(path).rpartition("/")[0]) else path

    def has_project_file(self, name: str) -> bool:
        return os.path.lexists(self._project_twin(name, self.workspace))

    def _project_twin(self, name: str, folder: Path) -> Path:
        return with_nullray_fallback(
            lambda brand: joined(folder, f".{brand}/{name}"),
            lambda path: os.path.lexists(self.borrowed(path)),
        )

    def project_target(self, name: str) -> Path:
        """A file to write under `.ferrule/`. Makes that folder and its `.gitignore`."""
        folder = self.workspace / ".ferrule"
        path = self.contained(folder / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(folder / ".gitignore"):
            (folder / ".gitignore").write_text(_WORKSPACE_IGNORES)
        return path

    def contained(self, path: Path) -> Path:
        """Refuses one of Ferrule's own workspace files if a symlink takes it elsewhere."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.repository if self.local(path) == path else self.identity):
            raise FerruleError(
                f"{path} is not used: a symlink leads it out of the repository, to {real}. "
                "Replace the link with a real file or folder."
            )
        return path


def key_of(folder: Path) -> str:
    """A file name that stands for a folder."""
    import hashlib

    return f"{folder.name[:40]}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}"


def _tops(workspace: Path, home: Path) -> tuple[Path, Path, Path]:
    """A workspace's repository, root and identity."""
    repository = git_root(workspace) or workspace
    if Path(os.path.realpath(home)).is_relative_to(repository):
        return repository, workspace, workspace
    match git_folders(repository):
        case [_, common]:
            return repository, repository, common.parent if common.name == ".git" else common
    return repository, repository, repository


@lru_cache(1_024)
def _down_to(workspace: Path, top: Path, without: Path | None = None) -> tuple[Path, ...]:
    folders, left_out = [workspace, *workspace.parents], without and Path(os.path.realpath(without))
    return tuple(it for it in folders[folders.index(top) :: -1] if it != left_out)
