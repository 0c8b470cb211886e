"""Which paths are ordinary to read or write. All are judged after symlinks are resolved."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from ferrule.system.protected import SETTINGS, is_configuration, real
from ferrule.system.sandbox.confinement import Confinement
from ferrule.system.secrets.secret_names import has_secret_name


class Paths:
    def __init__(
        self,
        workspace: Path,
        home: Path,
        state: Path,
        config: Path,
        readable: Callable[[], Iterable[Path]],
        sandbox: Callable[[], Confinement],
    ) -> None:
        self._sandbox = sandbox
        self.workspace = workspace
        self._home = home
        self._state = state
        self._config = config
        self._readable = readable

    def has_own_tmp(self) -> bool:
        return self._sandbox().has_own_tmp

    def is_secret(self, path: Path) -> bool:
        path = self.workspace / path
        target = real(path)
        if (
            has_secret_name(path)
            or has_secret_name(target)
            or str(target) in self._sandbox().survey.secrets
        ):
            return True
        return target.is_relative_to(real(self._state)) and not self._is_granted(target)

    def is_inside(self, target: Path) -> bool:
        """Whether a real path lies in the workspace, an added folder or the temporary one."""
        return target.is_relative_to(self.workspace) or self._sandbox().is_added(target)

    def is_ours(self, path: Path) -> bool:
        """Whether it lies where Ferrule keeps trust, grants and configuration that it trusts."""
        folders = (self._state, self._config, self._config.with_name("nullray"))
        return any(real(self.workspace / path).is_relative_to(real(it)) for it in folders)

    def read_concern(self, path: Path) -> str:
        """Why reading this asks first, or nothing."""
        if self.is_secret(path):
            return "may hold secrets"
        target = real(self.workspace / path)
        if self.is_inside(target) or self._is_granted(target):
            return ""
        return "is outside the workspace"

    def write_concern(self, path: Path) -> str:
        """Why writing this asks first, or nothing."""
        given = Path(os.path.normpath(self.workspace / path))
        target = real(self.workspace / path)
        if self.is_ours(target):
            return "is Ferrule's own configuration or state"
        if not self.is_inside(target):
            return "is outside the workspace"
        if self.is_secret(path):
            return "may hold secrets"
        if self._is_configuration(given, target):
            return "is git or agent configuration"
        return ""

    def is_guarded(self, path: Path, *, writes: bool) -> bool:
        """Whether it asks for what it is, wherever it lies."""
        whole = Path(os.path.normpath(self.workspace / path))
        if self.is_secret(path) or self.is_ours(path):
            return True
        root = self.workspace if whole.is_relative_to(self.workspace) else Path("/")
        return writes and (
            is_configuration(whole, root) or self._is_configuration(whole, real(whole))
        )

    def _is_configuration(self, given: Path, target: Path) -> bool:
        names = (it for it in (given, target) if it.is_relative_to(self.workspace))
        if any(is_configuration(name, self.workspace) for name in names):
            return True
        top = next((up for up in reversed(target.parents) if self._sandbox().is_added(up)), None)
        if top and not target.is_relative_to(self.workspace) and is_configuration(target, top):
            return True
        # `.claude -> conf` makes `conf/` configuration too, and so does git's `hooksPath`.
        links = [real(it) for name in SETTINGS if (it := self.workspace / name).is_symlink()]
        return any(map(target.is_relative_to, links)) or any(
            map(target.is_relative_to, self._sandbox().survey.named())
        )

    def _is_granted(self, target: Path) -> bool:
        # A skill folder that is a link to the home folder must not open all of it.
        return any(
            target.is_relative_to(folder) and not real(self._home).is_relative_to(folder)
            for folder in map(real, self._readable())
        )
