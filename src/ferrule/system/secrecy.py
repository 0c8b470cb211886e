"""Works out what to hide from a child, so that it can read no secret file and no denied one.

That covers the files of every folder that it can read, and their versions in git's history.
"""

import asyncio
import hashlib
import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.system.disk.files import git_root, make_private
from ferrule.system.git.closed_history import ClosedHistory, blob_names
from ferrule.system.git.git_safety import config_files, text_of
from ferrule.system.git.object_covers import Covers, covers
from ferrule.system.git.own_git import OwnGit
from ferrule.system.protected import real
from ferrule.system.sandbox.view import Access, ClosedKind
from ferrule.system.secrets.redact import Redactor
from ferrule.system.secrets.secret_names import has_secret_name, holds_no_secret
from ferrule.system.spawner import Spawner
from ferrule.system.tree.listing import signatures
from ferrule.system.tree.survey import is_dependency


class HiddenHistory(Struct, frozen=True):
    names: list[str]
    """The files of which some version is hidden."""
    covers: Covers

    def covering(self, access: Access, *, can_replace: bool = True) -> Access:
        """Two copies of one pack would each show what the other hides, so then it is hidden."""
        copies = self.covers.replaced
        whole = [it for it in copies if it in access.replaced or not can_replace]
        hidden = (*access.hidden, *self.covers.hidden, *whole)
        return replace(access, hidden=hidden, replaced={**access.replaced, **copies})


class Secrecy:
    def __init__(self, spawner: Spawner, redactor: Redactor) -> None:
        self._sandbox = spawner.sandbox
        self._spec = spawner.spec
        self._redactor = redactor
        self._git = OwnGit(spawner.env, spawner.spec.repository)
        self._cache = spawner.spec.cache / "history"
        self._histories: dict[Path, ClosedHistory] = {}
        self._blobs: dict[Path, tuple[object, dict[str, str]]] = {}
        self._harmless: dict[tuple[str, object], bool] = {}
        self._tracked: tuple[object, dict[Path, set[str]]] = (None, {})

    async def files(self, *, outside: bool, dependencies: bool = False) -> set[str]:
        """The real paths of the secret files. Their values are redacted from now on."""
        found: set[str] = set()
        for survey in (self._sandbox.survey, self._sandbox.outside)[: 1 + outside]:
            await survey.look()
            await survey.teach(self._redactor)
            for path, signature in survey.secrets.items():
                if dependencies or not is_dependency(path):
                    if (path, signature) not in self._harmless:
                        self._harmless[path, signature] = holds_no_secret(path, text_of(Path(path)))
                    found |= set() if self._harmless[path, signature] else {path}
        return found

    def secret_kind(self, files: Collection[str]) -> ClosedKind:
        """`files` are the secret files of today, of which some are so only because of a link."""
        linked = sorted(it for it in files if not has_secret_name(it))

        def has(path: Path) -> bool:
            return has_secret_name(path) or str(path) in linked

        return ClosedKind(f"secret {linked}", has, are_secrets=True)

    async def history(self, kind: ClosedKind, files: Collection[str] = ()) -> HiddenHistory:
        """What hides every stored version of a kind of file, and the contents of these files."""
        return await asyncio.to_thread(self._history, kind, files)

    async def tracked(self, files: Collection[str]) -> dict[Path, set[str]]:
        """Those of some files that git tracks, by the top of their work tree."""
        tops: dict[Path, set[str]] = {}
        for path in files:
            if top := git_root(Path(path).parent):
                tops.setdefault(top, set()).add(path)
        key = tops, signatures(str(_index_of(top)) for top in tops)
        if key != self._tracked[0]:
            found = {top: await asyncio.to_thread(self._tracked_in, top, tops[top]) for top in tops}
            self._tracked = key, {top: paths for top, paths in found.items() if paths}
        return self._tracked[1]

    def index_without(self, top: Path, hidden: Collection[str]) -> Path:
        """A copy of an index, with which git does not look at these hidden files. It blocks."""
        index = _index_of(top)
        draft = make_private(self._place(index)) / f"draft-{os.urandom(4).hex()}"
        shutil.copy2(index, draft)
        words, env = ("update-index", "--skip-worktree", "--"), {"GIT_INDEX_FILE": str(draft)}
        self._git.output(top, *words, *hidden, env=env)
        return draft.replace(draft.with_name("index"))

    def _tracked_in(self, top: Path, paths: set[str]) -> set[str]:
        names = self._git.names(top, "--literal-pathspecs", "ls-files", "-z", "--", *paths) or []
        return {f"{top}/{name}" for name in names}

    def _history(self, kind: ClosedKind, files: Collection[str]) -> HiddenHistory:
        found = HiddenHistory([], Covers())
        for folder in dict.fromkeys(self._git_folders()):
            place = self._place(folder, kind.key)
            if (blobs := self._closed_blobs(folder, place, kind, files)) is None:
                found.names.append("one that git could not search for in time")
                found.covers.hidden.append(folder / "objects")
            elif blobs:
                hiding = covers(folder / "objects", blobs, place)
                found.names.extend(dict.fromkeys(blobs.values()))
                found.covers.hidden.extend(hiding.hidden)
                found.covers.replaced.update(hiding.replaced)
        return found

    def _git_folders(self) -> Iterable[Path]:
        for entry in self._sandbox.survey.repositories():
            if not is_dependency(str(entry)) and (entry / "objects").is_dir():
                yield real(entry)

    def _closed_blobs(
        self, folder: Path, place: Path, kind: ClosedKind, files: Collection[str]
    ) -> dict[str, str] | None:
        is_ours = folder in self._sandbox.git_folders() or folder.name != ".git"
        top = self._spec.repository if is_ours else folder.parent
        if place not in self._histories:
            self._histories[place] = ClosedHistory(
                folder, self._git, place / "searched.json", lambda name: kind.has(top / name)
            )
        history = self._histories[place]
        if (stored := history.blobs()) is None:
            return None
        key = history.stamp, stored, signatures(files)
        if not history.stamp or place not in self._blobs or self._blobs[place][0] != key:
            self._blobs[place] = key, self._worth_hiding(history, stored, top, kind, files)
        return self._blobs[place][1]

    def _worth_hiding(
        self,
        history: ClosedHistory,
        stored: dict[str, str],
        top: Path,
        kind: ClosedKind,
        files: Collection[str],
    ) -> dict[str, str]:
        """A file that was added and never committed has no name in git, so contents count too."""
        names = dict(stored)
        for path in files:
            for blob in blob_names(os.fsencode(text_of(Path(path)))):
                names.setdefault(blob, path.removeprefix(f"{top}/"))
        texts = dict(history.contents(list(names))) if names else {}
        staged = history.staged() if texts and kind.are_secrets else ()
        public = {blob for blob, name in staged if blob in texts and not kind.has(top / name)}
        found = {}
        for blob, text in texts.items():
            name = names[blob].rpartition("/")[2].lower()
            if blob not in public and not holds_no_secret(name if kind.are_secrets else "", text):
                found[blob] = names[blob]
                if kind.are_secrets:
                    self._redactor.add_file(name, text)
        return found

    def _place(self, path: Path, key: str = "") -> Path:
        return self._cache / hashlib.sha256(os.fsencode(f"{path} {key}")).hexdigest()[:24]


def _index_of(top: Path) -> Path:
    return next(config_files(top / ".git")).with_name("index")
