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


@lru_cache(1_024)
def _beside(folder: Path, name: str) -> Path:
    return folder.parent / name


class Places(Struct, frozen=True):
    workspace: Path
    """A real path."""
    repository: Path
    """The workspace's git root, or the workspace itself."""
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
        home = Path(env.get("HOME") or Path.home())

        def xdg(kind: str, default: str) -> Path:
            value = Path(env.get(f"XDG_{kind}_HOME", ""))
            return (value if value.is_absolute() else home / default) / "ferrule"

        return cls(
            workspace,
            git_root(workspace) or workspace,
            home,
            xdg("CONFIG", ".config"),
            xdg("STATE", ".local/state"),
            xdg("DATA", ".local/share"),
            xdg("CACHE", ".cache"),
            home / (env.get("CLAUDE_CONFIG_DIR") or ".claude"),
            home / (env.get("CODEX_HOME") or ".codex"),
        )

    def at(self, workspace: Path) -> "Places":
        """The same user's, in another workspace, which is given by its real path."""
        return replace(self, workspace=workspace, repository=git_root(workspace) or workspace)

    @property
    def project_key(self) -> str:
        """Names this workspace's folder or file in the state folder."""
        import hashlib

        digest = hashlib.sha256(os.fsencode(self.workspace)).hexdigest()
        return f"{self.workspace.name[:40]}-{digest[:16]}"

    def resolve(self, path: str) -> Path:
        """A path as people and models write it: from the workspace, or from `~`."""
        if "\0" in path:
            raise FerruleError("A path cannot hold a NUL character.")
        return self.home / path[2:] if path.partition("/")[0] == "~" else self.workspace / path

    def project_folders(self) -> tuple[Path, ...]:
        """From the repository down to the workspace. What the home folder holds is the user's."""
        return _project_folders(self.workspace, self.repository, self.home)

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
            lambda brand: _beside(self.config, f"{brand}/{name}"), os.path.lexists
        )

    def project_file(self, name: str) -> Path:
        """A file or folder to read under `.ferrule/`. It may not exist."""
        path = self._project_twin(name)
        return self.contained(path) if os.path.lexists(str(path).rpartition("/")[0]) else path

    def has_project_file(self, name: str) -> bool:
        return os.path.lexists(self._project_twin(name))

    def _project_twin(self, name: str) -> Path:
        return with_nullray_fallback(
            lambda brand: joined(self.workspace, f".{brand}/{name}"), os.path.lexists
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
        if not real.is_relative_to(self.repository):
            raise FerruleError(
                f"{path} is not used: a symlink leads it out of the repository, to {real}. "
                "Replace the link with a real file or folder."
            )
        return path


@lru_cache(1_024)
def _project_folders(workspace: Path, repository: Path, home: Path) -> tuple[Path, ...]:
    folders, home = [workspace, *workspace.parents], Path(os.path.realpath(home))
    return tuple(it for it in folders[folders.index(repository) :: -1] if it != home)
