"""Works out what to hide from one command line, or why hiding would not do and it has to ask."""

import asyncio
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.errors import Denied
from ferrule.features.shell.git_lines import git_commands, is_plain_git
from ferrule.policy import Policy
from ferrule.system.disk.files import git_root
from ferrule.system.git.git_safety import reading_variables, starts_program
from ferrule.system.git.object_covers import Covers
from ferrule.system.protected import real
from ferrule.system.secrecy import HiddenHistory, Secrecy
from ferrule.system.secrets.secret_names import has_secret_name
from ferrule.system.spawner import Access, Spawner

READ_ONLY = Access(read_only=True, network="off")

_READ_THE_WORK_TREE = frozenset(
    {"add", "am", "checkout", "cherry-pick", "commit", "merge", "pull", "rebase", "reset"}
    | {"restore", "revert", "stash", "switch"}
)


class Exposure(Struct, frozen=True):
    access: Access
    reason: str = ""
    """Why the line has to ask after all."""
    history: tuple[str, ...] = ()
    """The secret files of which it cannot see git's versions."""
    env: dict[str, str] = {}


class SecretExposure:
    """For one line. Each method takes the sandbox that the line would have, and narrows it."""

    def __init__(self, line: str, spawner: Spawner, policy: Policy, secrecy: Secrecy) -> None:
        self._spawner = spawner
        self._sandbox = spawner.sandbox
        self._policy = policy
        self._secrecy = secrecy
        self._workspace = spawner.spec.workspace
        self._readings = policy.readings(line)
        self.git = git_commands(line, self._workspace)
        self._is_plain = bool(self.git) and is_plain_git(line, self._workspace)
        self._git_shows = not all(it.is_quiet for it in self.git)

    async def of_reading(self, *, is_approved: bool) -> Exposure:
        """For a line that only reads, in a sandbox. If it `is_approved`, history stays open."""
        if not any(it.opens_files for it in self._readings):
            return Exposure(READ_ONLY)
        files = await self._secrecy.files(outside=self._reads_outside(), dependencies=True)
        if (reason := self._program(overridden=True)) or self._is_plain:
            return Exposure(READ_ONLY, reason)
        if obstacle := self._sandbox.why_not_hidden(files):
            return Exposure(READ_ONLY, obstacle * any(it.reaches_further for it in self._readings))
        access = replace(READ_ONLY, hidden=tuple(map(Path, files)))
        if not self.git:
            # Git stores a short or random file as it is.
            stores = (real(it) / "objects" for it in self._sandbox.survey.repositories())
            hidden = (*access.hidden, *(it for it in stores if it.is_dir()))
            return Exposure(replace(access, hidden=hidden))
        history = await self._secrecy.history(self._secrecy.secret_kind(files), files)
        if is_approved:
            history = HiddenHistory([], Covers())
        if not self._can_cover(history, access):
            return Exposure(access, _in_history(history) * self._git_shows)
        env, (top, *others) = {}, {git_root(it.folder) for it in self.git}
        if top and not others and (tracked := (await self._secrecy.tracked(files)).get(top)):
            index = await asyncio.to_thread(self._secrecy.index_without, top, tracked)
            access, env = replace(access, read=(index,)), {"GIT_INDEX_FILE": str(index)}
        return Exposure(history.covering(access), history=tuple(history.names), env=env)

    async def of_unhidden(self) -> str:
        """Why the line's reading commands could show a secret, given that nothing is hidden."""
        files = await self._secrecy.files(outside=True, dependencies=True)
        is_whole = self._sandbox.survey.is_complete
        if any(it.searches for it in self._readings) and (files or not is_whole):
            return "its search could come upon a secret file"
        if not any(it.is_git for it in self._readings):
            return ""
        if (reason := self._program(overridden=False)) or not self._git_shows:
            return reason
        history = await self._secrecy.history(self._secrecy.secret_kind(files), files)
        if history.names:
            return _in_history(history)
        # An earlier command of the line may add what git does not know yet.
        changed = await self._changed(files)
        return "git could show a secret file that it does not ignore" if changed else ""

    async def of_contained(self, access: Access) -> Exposure:
        """For a line that may write, under `auto`."""
        files = await self._secrecy.files(outside=True)
        if obstacle := self._sandbox.why_not_hidden(files):
            return Exposure(access, obstacle)
        reason, history = "", None
        if any(it.action in _READ_THE_WORK_TREE for it in self.git):
            tracked = set[str]().union(*(await self._secrecy.tracked(files)).values())
            if tracked and not self._is_plain:
                name = self._name(min(tracked))
                reason = f"git needs the tracked secret file {name}; run git on its own"
            files = files - tracked
        if access.network == "open":
            # Without this file, private packages would be asked of the public registry.
            files = {it for it in files if not it.endswith("/.npmrc")}
        folders = {up for it in files if (up := _name_giver(Path(it)))}
        access = replace(access, hidden=tuple(map(Path, files)), frozen=tuple(folders))
        if not self._is_plain:
            history = await self._secrecy.history(self._secrecy.secret_kind(files), files)
            access = history.covering(access)
        return Exposure(access, reason, tuple(history.names if history else ()))

    async def without_denied_history(self, access: Access) -> Access:
        """Hides git's versions of denied files too. Raises `Denied` if git would get at them."""
        kind = self._policy.denied_kind()
        if not kind or self._is_plain or (access.read_only and not self.git):
            return access
        await self._sandbox.survey.look()
        history = await self._secrecy.history(kind)
        if self._can_cover(history, access):
            return history.covering(access)
        if history.names and self._git_shows:
            raise Denied(
                f"git's history holds {history.names[0]}, which a deny rule closes, and it cannot "
                "be hidden from this command. Read the files that you need with read_file."
            )
        return access

    async def secrets_to_commit(self) -> list[str]:
        """The new or changed secret files that the line's git commands may record."""
        recording = [it for it in self.git if it.action in ("add", "stage", "commit", "stash")]
        files = await self._secrecy.files(outside=False) if recording else ()
        forces = any({"-f", "--force"} & set(it.flags) for it in recording if it.action == "add")
        commits = any(it.action == "commit" for it in recording)
        return [
            path
            for path, code in (await self._changed(files, ignored=forces)).items()
            if (commits and code[0] in "AMRC")
            or any(it.takes_in(path, is_tracked=code[0] not in "?!") for it in recording)
        ]

    async def tracked_and_denied(self) -> list[str]:
        """The tracked files that a deny rule hides from the line's git commands."""
        if not (self.git and self._sandbox.hides_files and self._policy.denies_paths()):
            return []
        skipped = self._policy.book.skipped_below(self._workspace, asking=False)
        names = (await self._confined_git(self._workspace, "ls-files", "-z")).split("\0")[:-1]
        return [name for name in names if skipped(name)]

    async def _changed(self, files: Collection[str], *, ignored: bool = False) -> dict[str, str]:
        """Git's two-letter status for those of some files that differ from the last commit."""
        found: dict[str, str] = {}
        for top in {top for it in self.git if (top := git_root(it.folder))}:
            if inside := [it for it in files if git_root(Path(it).parent) == top]:
                words = ["status", "--porcelain", "-z", "-uall", "--no-renames"]
                words += ["--ignored"] * ignored
                listed = await self._confined_git(top, "--literal-pathspecs", *words, "--", *inside)
                found |= {f"{top}/{it[3:]}": it[:2] for it in listed.split("\0")[:-1]}
        return found

    async def _confined_git(self, folder: Path, *words: str) -> str:
        """Git that reads the work tree may run the repository's filters, so it is confined."""
        finished = await self._spawner.run(
            ["git", *words],
            timeout=30,
            limit=64 << 20,
            access=replace(READ_ONLY, ruled=False, skills=False),
            env=reading_variables(self._spawner.env),
            cwd=folder,
        )
        if finished.code is None:
            raise Denied("git could not tell in time whether it would record a secret file.")
        return finished.stdout

    def _can_cover(self, history: HiddenHistory, access: Access) -> bool:
        backend, covers = self._sandbox.backend, history.covers
        if not history.names:
            return True
        fits = backend and len(covers.hidden) + len(covers.replaced) <= backend.most_hidden
        return bool(
            fits and (self._sandbox.hides_files or (access.read_only and not covers.replaced))
        )

    def _reads_outside(self) -> bool:
        paths = (real(it.folder / name) for it in self._readings for name in (".", *it.paths))
        return any(not path.is_relative_to(self._workspace) for path in paths)

    def _program(self, *, overridden: bool) -> str:
        folders = [real(it.folder) for it in self._readings if it.is_git]
        for entry in self._sandbox.survey.repositories() if folders else ():
            # Git enters any submodule, but a folder with another name only from within.
            used = entry.name == ".git" or any(it.is_relative_to(entry) for it in folders)
            if used and (file := starts_program(entry, overridden=overridden)):
                return f"{self._name(str(file))} may make git start a program"
        return ""

    def _name(self, path: str) -> str:
        return path.removeprefix(f"{self._workspace}/")


def _in_history(history: HiddenHistory) -> str:
    return f"git could show {history.names[0]}, a secret file in its history"


def _name_giver(path: Path) -> Path | None:
    """The folder that makes a file secret, which must therefore keep its name."""
    if has_secret_name(path.name):
        return None
    return next((up for up in path.parents if has_secret_name(path.relative_to(up.parent))), None)
