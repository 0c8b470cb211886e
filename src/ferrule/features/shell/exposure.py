"""Works out what to hide from the commands of a line that count as read-only.

Where hiding cannot keep a secret from them, it gives the reason why the line has to ask.
"""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.features.shell.history import History, Unknown, shows_content
from ferrule.policy.readonly import Reading
from ferrule.system.git_safety import starts_program
from ferrule.system.protected import real
from ferrule.system.redact import Redactor
from ferrule.system.secret_names import has_secret_name
from ferrule.system.spawner import Access, Spawner
from ferrule.system.survey import Survey

_SEES_CHANGES = ("git status", "git diff", "git ls-files")
"""A tracked file that is hidden would seem changed to these."""


class Exposure(Struct, frozen=True):
    hidden: tuple[Path, ...] = ()
    reason: str = ""


def read_only_access(hidden: Collection[str | Path] = ()) -> Access:
    return Access(read_only=True, network=False, hidden=tuple(map(Path, hidden)))


class Lookout:
    def __init__(self, spawner: Spawner, redactor: Redactor) -> None:
        self._spawner = spawner
        self._redactor = redactor
        self._survey = spawner.sandbox.survey

    async def exposure(self, readings: Sequence[Reading], *, alone: bool) -> Exposure:
        """With `alone`, the line has no other commands, so that files can be hidden from it."""
        if not any(it.opens_files if alone else it.reaches_further for it in readings):
            return Exposure()
        await self._survey.look()
        secrets = {*self._survey.secrets, *await self._outside(readings)}
        git = [it for it in readings if it.is_git and it.folder.is_dir()]
        searches = any(it.searches for it in readings)
        if alone:
            obstacle = self._spawner.sandbox.why_not_hidden(secrets)
        else:
            some = secrets or not self._survey.is_complete
            obstacle = "its search could come upon a secret file" if some else ""
        hidden = set() if obstacle else secrets
        reason = obstacle if searches else ""
        try:
            if hidden and (tracked := hidden & await self._tracked(git)):
                hidden = hidden - tracked
                if searches or any(it.program == "git blame" for it in git):
                    reason = "a tracked secret file cannot be hidden from it; run git on its own"
            reason = reason or self._program(git, alone)
            for reading in git:
                reason = await self._through_git(reading, hidden, alone) or reason
        except Unknown:
            reason = "git could not tell whether it would show a secret file"
        if searches and not git and not obstacle:
            # Git stores a short or random file as it is.
            stores = (real(it) / "objects" for it in self._survey.repositories())
            hidden = hidden | {str(it) for it in stores if it.is_dir()}
        return Exposure(tuple(map(Path, hidden)), reason)

    async def _outside(self, readings: Sequence[Reading]) -> list[str]:
        """The secret files of searched folders beyond the project, such as a skill's."""
        folders = {
            real(it.folder / name) for it in readings if it.searches for name in (".", *it.paths)
        }
        found: list[str] = []
        for folder in folders:
            if folder.is_dir() and not folder.is_relative_to(self._spawner.spec.workspace):
                survey = Survey(folder, tuple, ())
                await survey.look()
                found += survey.secrets
        return found

    async def _tracked(self, git: Sequence[Reading]) -> set[str]:
        tracked: set[str] = set()
        for folder in {real(it.folder) for it in git if it.program in _SEES_CHANGES}:
            history = History(self._spawner, read_only_access(), folder)
            names = await history.files("--recurse-submodules")
            tracked.update(os.path.normpath(f"{folder}/{name}") for name in names)
        return tracked

    def _program(self, git: Sequence[Reading], alone: bool) -> str:
        folders = [real(it.folder) for it in git]
        for entry in self._survey.repositories() if git else ():
            # Git enters any submodule, but a folder with another name only from within.
            used = entry.name == ".git" or any(it.is_relative_to(entry) for it in folders)
            if used and (file := starts_program(entry, overridden=alone)):
                name = str(file).removeprefix(f"{self._spawner.spec.workspace}/")
                return f"{name} may make git start a program"
        return ""

    async def _through_git(self, reading: Reading, hidden: set[str], alone: bool) -> str:
        action, arguments = reading.program.removeprefix("git "), reading.arguments
        if not shows_content(action, arguments) or self._program([reading], alone=True):
            return ""
        history = History(self._spawner, read_only_access(hidden), reading.folder)
        if await history.names_bare_object(arguments):
            return "it names a file by its hash, which may be a secret file's"
        endings = {ending for path in self._survey.secrets for ending in self._endings(path)}

        def is_secret(name: str) -> bool:
            parts = name.split(":", 8)
            paths = (os.path.normpath(":".join(parts[at:])) for at in range(len(parts)))
            return any(has_secret_name(path) or path in endings for path in paths)

        if secrets := await history.secrets_shown(action, arguments, is_secret):
            await history.teach(self._redactor, secrets)
            return f"git would show {next(iter(secrets))}, which may hold secrets"
        # An earlier command of the line may add or commit what git does not show yet.
        if not alone and any(map(is_secret, await history.files("-mo", "--exclude-standard"))):
            return "git could show a secret file that it does not ignore"
        return ""

    @staticmethod
    def _endings(path: str) -> list[str]:
        """What git may call a file that is secret only because of a link."""
        parts = [] if has_secret_name(path) else path.split("/")
        return ["/".join(parts[at:]) for at in range(len(parts))]
