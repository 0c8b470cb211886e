"""Skills from git. Nothing is checked out, so no hook, filter or submodule can act."""

import asyncio
import re
import shutil
import stat
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from msgspec.structs import replace

from ferrule.catalog.descriptor import Git
from ferrule.catalog.layout import SKILL_FOLDER
from ferrule.catalog.reports import SeveralSkills
from ferrule.catalog.sources.skill import choose_folder, inspect_skill
from ferrule.catalog.sources.staging import Fetched, Stage
from ferrule.catalog.tree import Tree
from ferrule.contracts.errors import FerruleError

_PROTOCOLS = ("https", "http", "ssh", "git", "file")
_GIT = ("git", "--git-dir=git", "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0")
_ENV = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": ":".join(_PROTOCOLS)}
_REF = r"[\w][\w./@+-]{0,249}"


def host_of(repository: str) -> str | None:
    """None for a local path."""
    if scp := re.match(r"(?:[\w.-]+@)?([\w.-]+):(?![/:][/]|:)", repository):
        return scp[1]
    try:
        return urlsplit(repository).hostname
    except ValueError:
        raise FerruleError(f"source.repository: {repository!r} is not a URL.") from None


async def fetch_git(source: Git, stage: Stage) -> Fetched:
    source = _checked(source, stage)
    await stage.run([*_GIT, "init", "--quiet", "--bare", "--template="], _ENV)
    commit = await _fetch(source, stage)
    listed = await stage.run([*_GIT, "ls-tree", "-r", "-l", "-z", commit], _ENV)
    prefix = f"{source.subdirectory}/" if source.subdirectory else ""
    entries = {
        name.removeprefix(prefix): (int(mode, 8), blob, int(size))
        for mode, blob, size, name in re.findall(r"(\d+) blob (\w+) +(\d+)\t([^\0]+)\0", listed)
        if name.startswith(prefix)
    }
    try:
        inner = choose_folder(entries, f"{source.repository} {prefix}".strip(), source.skill)
    except SeveralSkills as several:
        raise SeveralSkills([prefix + choice for choice in several.choices]) from None
    tree, start = Tree(stage.folder / SKILL_FOLDER), f"{inner}/" if inner else ""
    files = {n.removeprefix(start): entry for n, entry in entries.items() if n.startswith(start)}
    files = {n: entry for n, entry in files.items() if tree.admit(n, entry[0], entry[2])}
    await _extract(files, tree, stage)
    shutil.rmtree(stage.folder / "git")
    folder = (prefix + inner).strip("/")
    name = PurePosixPath(folder or source.repository.replace(":", "/").removesuffix("/.git")).name
    pinned = replace(source, commit=commit, subdirectory=folder or None, skill=None)
    name = source.skill or name.removesuffix(".git")
    return Fetched(await asyncio.to_thread(inspect_skill, stage, pinned, name))


def _checked(source: Git, stage: Stage) -> Git:
    repository = source.repository.strip()
    scheme = re.match(r"([\w+.-]+)(::|://)", repository)
    if not repository or repository.startswith("-"):
        raise FerruleError("source.repository: it may not be empty or start with `-`.")
    if scheme and (scheme[2] == "::" or scheme[1] not in _PROTOCOLS):
        raise FerruleError(f"source.repository: {scheme[0]} is not one of {', '.join(_PROTOCOLS)}.")
    if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", repository):
        raise FerruleError(
            "source.repository: credentials in the URL would be stored. "
            "Leave them out, and let git's credential helper or SSH give them."
        )
    if not scheme and host_of(repository) is None:
        repository = str(stage.config.places.resolve(repository).resolve())
    for field, value in (("ref", source.ref), ("commit", source.commit)):
        if value is not None and not re.fullmatch(_REF, value):
            raise FerruleError(f"source.{field}: {value[:80]!r} is not a branch, tag or commit.")
    folder = PurePosixPath(source.subdirectory or "")
    if folder.is_absolute() or ".." in folder.parts:
        raise FerruleError(f"source.subdirectory: {folder} leaves the repository.")
    return replace(source, repository=repository, subdirectory="/".join(folder.parts) or None)


async def _fetch(source: Git, stage: Stage) -> str:
    wanted = source.commit or source.ref or "HEAD"
    fetch = [*_GIT, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]
    try:
        await stage.run([*fetch, "--depth=1", "--", source.repository, wanted], _ENV)
        wanted = "FETCH_HEAD"
    except FerruleError:
        # Not every server gives a commit by its hash, and none by a short one.
        if not re.fullmatch(r"[0-9a-f]{7,64}", wanted):
            raise
        await stage.run([*fetch, "--", source.repository, "+refs/*:refs/all/*"], _ENV)
    return (await stage.run([*_GIT, "rev-parse", "--verify", f"{wanted}^{{commit}}"], _ENV)).strip()


async def _extract(files: dict[str, tuple[int, str, int]], tree: Tree, stage: Stage) -> None:
    argv = [*_GIT, "cat-file", "--batch"]
    child = await stage.spawner.spawn(argv, access=None, cwd=stage.folder, env=_ENV)
    try:
        child.stdin.write("".join(f"{blob}\n" for _, blob, _ in files.values()).encode())
        for name, (mode, _, size) in files.items():
            await child.stdout.readline()
            tree.write(name, stat.S_IMODE(mode), [await child.stdout.readexactly(size)])
            await child.stdout.readexactly(1)
    except asyncio.IncompleteReadError:
        raise FerruleError("git ended before it had given all of the skill's files.") from None
    finally:
        await child.end()
