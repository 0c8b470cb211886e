"""Tells what was done in another checkout of a repository while a recorded command ran.

Checkouts share one git folder, so a commit in any of them shows up in the record of all. Git logs
each move of `HEAD` for the checkout that made it, which says whose the move was.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ferrule.features.rewind.copies import Copies
from ferrule.features.rewind.states import digest_of
from ferrule.features.rewind.steps import Chains
from ferrule.system.disk.files import git_root
from ferrule.system.protected import git_folders, other_checkouts

_ITS_OWN = ("HEAD", "ORIG_HEAD", "AUTO_MERGE", "index", "logs/HEAD")
_STASH = ("refs/stash", "logs/refs/stash")


def done_elsewhere(workspace: Path, chains: Chains, copies: Copies) -> set[str]:
    """The recorded git files that work in another checkout changed. None that was destroyed."""
    repository = git_root(workspace) or workspace
    if not (others := other_checkouts(repository)):
        return set()
    common = git_folders(repository)[-1]
    record = _Record(workspace, chains, copies)
    found: list[Path] = []
    for top in others:
        # A subagent's worktree, or an added one, is the session's own.
        if (folders := git_folders(top)) and not record.has_files_in(top, but=(common, repository)):
            found += _work_of(folders[0], common, record)
    return {record.names[it] for it in found if record.content(it, after=True)}


class _Record:
    def __init__(self, workspace: Path, chains: Chains, copies: Copies) -> None:
        self.names = {Path(os.path.normpath(workspace / name)): name for name in chains}
        self._chains = chains
        self._copies = copies

    def has_files_in(self, top: Path, *, but: tuple[Path, ...]) -> bool:
        nested = [it for it in but if it.is_relative_to(top)]
        inside = (it for it in self.names if it.is_relative_to(top))
        return any(not any(map(it.is_relative_to, nested)) for it in inside)

    def content(self, path: Path, *, after: bool) -> bytes:
        if path not in self.names:
            return b""
        chain = self._chains[self.names[path]]
        digest = digest_of(chain[-1].after if after else chain[0].before)
        return (self._copies.read(digest) or b"") if digest else b""

    def appended(self, log: Path) -> str:
        old, new = self.content(log, after=False), self.content(log, after=True)
        return os.fsdecode(new[len(old) :]) if new.startswith(old) else ""


def _work_of(own: Path, common: Path, record: _Record) -> Iterator[Path]:
    if own / "gitdir" in record.names and not record.content(own / "gitdir", after=False):
        yield from (it for it in record.names if it.is_relative_to(own))  # It was made meanwhile.
    if record.content(own / "index", after=True).startswith(b"DIRC"):
        yield own / "index"
    if not (moves := record.appended(own / "logs/HEAD")):
        return
    yield from (own / name for name in _ITS_OWN)
    heads = [record.content(own / "HEAD", after=it) for it in (False, True)]
    with suppress(OSError):
        if not any(heads) and (own / "HEAD").is_file():
            heads.append((own / "HEAD").read_bytes())
    branches = re.findall(r"ref: refs/heads/(\S+)", os.fsdecode(b"\n".join(heads)))
    for branch in branches:
        ref = common / "refs/heads" / branch
        if os.fsdecode(record.content(ref, after=True)).strip() in moves:
            yield ref
    stashed_on = re.findall(r"\t(?:WIP on|On) (\S+):", record.appended(common / _STASH[1]))
    if set(stashed_on) & set(branches):
        yield from (common / name for name in _STASH)
