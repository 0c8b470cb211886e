"""Takes back a command's change to git's configuration or hooks, if it could start a program."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ferrule.system.disk.files import write_atomic
from ferrule.system.git.git_safety import config_files, text_of
from ferrule.system.git.own_git import OwnGit
from ferrule.system.protected import is_inert

_MOST_BYTES = 1 << 20
_ADDRESS = r"(?!-|.*::)((https?|ssh|git|file)://.*|(?!.*://).*)"
"""`ext::…` and an unknown scheme both name a program."""
_HARMLESS = {
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|"
    r"precomposeunicode|eol|safecrlf|sparsecheckout(cone)?|quotepath|abbrev|whitespace)": ".*",
    r"core\.worktree": r"(\.\./){3,}[^.].*",
    r"(user|author|committer)\.(name|email|signingkey)|(color|advice|rerere|index)\..*": ".*",
    r"branch\..*\.(merge|rebase|description|gh-merge-base)|branch\.(sort|autosetup\w+)": ".*",
    r"remote\..*\.(fetch|push|tagopt|prune|gh-resolved)|submodule\.(.*\.)?(active|branch)": ".*",
    r"branch\..*\.(push)?remote|remote\.(pushdefault|.*\.(push)?url)|submodule\..*\.url": _ADDRESS,
    r"push\.(default|autosetupremote|followtags)|pull\.(rebase|ff)|fetch\.prune|gc\.auto": ".*",
    r"merge\.(ff|conflictstyle)|rebase\.auto\w+|diff\.(algorithm|renames)": ".*",
    r"init\.defaultbranch": ".*",
    r"extensions\.(objectformat|refstorage|worktreeconfig)|(commit|tag)\.gpgsign": ".*",
}

Content = tuple[bytes, int]
"""With its mode."""


class Undone(Struct, frozen=True):
    path: Path
    what: str
    """The settings, or the hook's text."""
    content: Content | None
    """What the command had written, unless that was no ordinary file."""


class GitGuard:
    def __init__(self, git: OwnGit) -> None:
        self._git = git
        self._before: dict[Path, Content | None] = {}
        self.undone: list[Undone] = []

    def remember(self, repositories: Iterable[Path]) -> None:
        self._before = {path: _content(path) for path in _guarded(repositories)}

    def vet(
        self, changed: list[str], repositories: Iterable[Path], *, takes_back: bool
    ) -> list[str]:
        """Gives those of the changed files that are still worth a report."""
        guarded, unexplained = set(_guarded(repositories)), []
        for path in map(Path, changed):
            if path not in guarded or not os.path.lexists(path):
                unexplained.append(str(path))
            elif takes_back and (what := self._doubt(path)):
                self.undone.append(Undone(path, what, _content(path)))
                self._take_back(path)
            elif not self._is_everyday(path):
                unexplained.append(str(path))
        return unexplained

    def put_back(self) -> None:
        for undone in self.undone:
            if undone.content:
                _write(undone.path, undone.content)

    def _is_everyday(self, path: Path) -> bool:
        """Whether it is as it was, or only harmless settings have come and gone."""
        before, after = self._before.get(path), _content(path)
        if after is None or after == before or path.parent.name == "hooks":
            return after is not None and after == before
        differing = set(self._entries(before) or ()) ^ set(self._entries(after) or ())
        return bool(differing) and all(_is_harmless(*it) for it in differing)

    def _doubt(self, path: Path) -> str:
        before, after = self._before.get(path), _content(path)
        if after is None:
            return "It is no longer an ordinary file of at most 1 MiB."
        if path.parent.name == "hooks":
            return "" if after == before else text_of(path) or "An empty hook."
        if (entries := self._entries(after)) is None:
            return "Git cannot read it."
        old = set(self._entries(before) or ())
        new = [it for it in entries if it not in old]
        return "\n".join(f"{key} = {value}" for key, value in new if not _is_harmless(key, value))

    def _take_back(self, path: Path) -> None:
        entries = self._entries(_content(path))
        if before := self._before.get(path):
            _write(path, before)
        elif path.parent.name == "hooks" or not entries:
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
        else:
            for key in {key for key, value in entries if not _is_harmless(key, value)}:
                words = ("config", f"--file={path}", "--unset-all", key)
                if self._git.output(Path("/"), *words) is None:
                    path.unlink(missing_ok=True)

    def _entries(self, content: Content | None) -> list[tuple[str, str]] | None:
        text = os.fsdecode(content[0]) if content else ""
        words = ("config", "--file=-", "--no-includes", "--list", "-z")
        listed = self._git.names(Path("/"), *words, given=text)
        return None if listed is None else [it.partition("\n")[::2] for it in listed]


def _is_harmless(key: str, value: str) -> bool:
    return any(
        re.fullmatch(keys, key, re.DOTALL) and re.fullmatch(values, value, re.DOTALL)
        for keys, values in _HARMLESS.items()
    )


def _guarded(repositories: Iterable[Path]) -> Iterator[Path]:
    for config in {file for entry in repositories for file in config_files(entry)}:
        yield config
        with suppress(OSError):
            hooks = config.with_name("hooks")
            if config.name == "config" and not hooks.is_symlink():
                yield from [it for it in hooks.iterdir() if not is_inert("hooks", it.name)]


def _content(path: Path) -> Content | None:
    with suppress(OSError):
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= _MOST_BYTES:
            return path.read_bytes(), path.stat().st_mode
    return None


def _write(path: Path, content: Content) -> None:
    """Never through a link that the command may have left."""
    if path.is_symlink() or (path.exists() and path.stat().st_nlink > 1):
        path.unlink()
    write_atomic(path, content[0])
    path.chmod(content[1])
