"""Works out what to hide from the commands of a line that count as read-only.

Where hiding cannot keep a secret from them, it gives the reason why the line has to ask.
"""

import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.features.shell.denied import takes_in
from ferrule.features.shell.git_lines import GitCommand
from ferrule.features.shell.history import GitHistory, Unknown, read_only_access, shows_content
from ferrule.policy.bash import parse
from ferrule.policy.readonly import ReadOnlyCommand
from ferrule.system.git.git_safety import starts_program
from ferrule.system.protected import real
from ferrule.system.secrets.redact import Redactor
from ferrule.system.secrets.secret_names import has_secret_name
from ferrule.system.spawner import Spawner
from ferrule.system.tree.survey import SensitiveFiles, is_dependency

_SEES_CHANGES = ("git status", "git diff", "git ls-files")
"""A tracked file that is hidden would seem changed to these."""
_TOUCHES_FILES = frozenset(
    {"add", "am", "checkout", "cherry-pick", "commit", "merge", "pull", "rebase", "reset"}
    | {"restore", "revert", "stash", "switch"}
)
_SHOWS_HISTORY = ("archive", "blame", "cat-file", "diff", "format-patch", "grep", "log", "show")
_SHOWS_NO_FILE = _TOUCHES_FILES | {"branch", "fetch", "log", "push", "remote", "status", "tag"}
_SHOWING_FLAG = r"-[a-z]*[pvxiF]\w*|--(patch|verbose|exec|interactive|file|template).*|show"


class Exposure(Struct, frozen=True):
    hidden: tuple[Path, ...] = ()
    reason: str = ""


class SecretExposure:
    def __init__(self, spawner: Spawner, redactor: Redactor) -> None:
        self._spawner = spawner
        self._redactor = redactor
        self._survey = spawner.sandbox.survey

    async def exposure(self, readings: Sequence[ReadOnlyCommand], *, alone: bool) -> Exposure:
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

    async def contained(
        self, line: str, readings: Sequence[ReadOnlyCommand], git: Sequence[GitCommand]
    ) -> Exposure:
        """What to hide from a line that may write. Git must not take a stand-in for the file."""
        surveys = self._survey, self._spawner.sandbox.outside
        for survey in surveys:
            await survey.look()
        hidden = {it for survey in surveys for it in survey.secrets if not is_dependency(it)}
        if obstacle := self._spawner.sandbox.why_not_hidden(hidden):
            return Exposure(reason=obstacle)
        reason, writing = "", [it for it in git if it.action in _TOUCHES_FILES]
        try:
            for command in writing if hidden else ():
                needed, why = await self._needed_by(command, hidden, line)
                hidden, reason = hidden - needed, reason or why
            understood = {it.program for it in readings}
            for command in (it for it in git if it.action in _SHOWS_HISTORY):
                is_odd = f"git {command.action}" not in understood
                names = (it.rpartition(":")[2] for it in command.arguments)
                if any(map(has_secret_name, names)) or (
                    is_odd and await self._has_tracked(command)
                ):
                    reason = "git could show a secret file out of its history"
            for reading in (it for it in readings if it.is_git and it.folder.is_dir()):
                reason = await self._through_git(reading, hidden, alone=False) or reason
        except Unknown:
            reason = "git could not tell whether it would show a secret file"
        return Exposure(tuple(map(Path, hidden)), reason)

    async def _has_tracked(self, command: GitCommand) -> bool:
        history = GitHistory(self._spawner, read_only_access(), self._spawner.spec.workspace)
        shows = command.action != "log" or shows_content("log", command.arguments)
        return shows and any(map(has_secret_name, await history.files()))

    async def _needed_by(
        self, command: GitCommand, hidden: set[str], line: str
    ) -> tuple[set[str], str]:
        """The secret files that it has to see as they are, and why the line then asks."""
        if not command.folder.is_dir():
            return set(), ""
        history = GitHistory(self._spawner, read_only_access(), command.folder)

        async def secrets(*options: str) -> dict[str, str]:
            names = await history.files(*options)
            paths = {os.path.normpath(f"{command.folder}/{name}"): name for name in names}
            return {path: name for path, name in paths.items() if path in hidden}

        new = await secrets("--others", "--exclude-standard") if command.action == "add" else {}
        named = {path for path, name in new.items() if name in command.arguments}
        if named or (new and takes_in("add", command.arguments, list(new.values()))):
            return {*new, *await secrets()}, f"git would add {min(new.values())}, a secret file"
        tracked = await secrets()
        if tracked and not _is_plain_git(line):
            why = f"git needs the tracked secret file {min(tracked.values())}; run git on its own"
            return set(tracked), why
        return set(tracked), ""

    async def _outside(self, readings: Sequence[ReadOnlyCommand]) -> list[str]:
        """The secret files of searched folders beyond the project, such as a skill's."""
        folders = {
            real(it.folder / name) for it in readings if it.searches for name in (".", *it.paths)
        }
        found: list[str] = []
        for folder in folders:
            if folder.is_dir() and not folder.is_relative_to(self._spawner.spec.workspace):
                survey = SensitiveFiles([folder].copy, ())
                await survey.look()
                found += survey.secrets
        return found

    async def _tracked(self, git: Sequence[ReadOnlyCommand]) -> set[str]:
        tracked: set[str] = set()
        for folder in {real(it.folder) for it in git if it.program in _SEES_CHANGES}:
            history = GitHistory(self._spawner, read_only_access(), folder)
            names = await history.files("--recurse-submodules")
            tracked.update(os.path.normpath(f"{folder}/{name}") for name in names)
        return tracked

    def _program(self, git: Sequence[ReadOnlyCommand], alone: bool) -> str:
        folders = [real(it.folder) for it in git]
        for entry in self._survey.repositories() if git else ():
            # Git enters any submodule, but a folder with another name only from within.
            used = entry.name == ".git" or any(it.is_relative_to(entry) for it in folders)
            if used and (file := starts_program(entry, overridden=alone)):
                name = str(file).removeprefix(f"{self._spawner.spec.workspace}/")
                return f"{name} may make git start a program"
        return ""

    async def _through_git(self, reading: ReadOnlyCommand, hidden: set[str], alone: bool) -> str:
        action, arguments = reading.program.removeprefix("git "), reading.arguments
        if not shows_content(action, arguments) or self._program([reading], alone=True):
            return ""
        history = GitHistory(self._spawner, read_only_access(hidden), reading.folder)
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


def _is_plain_git(line: str) -> bool:
    """Whether a line does nothing but everyday git, with no flag that shows or runs anything."""
    if (parsed := parse(line)) is None or any(not it.writes for it in parsed.redirects):
        return False
    for words in ([word.text for word in command] for command in parsed.commands):
        is_git = words[0] == "git" and [*words, ""][1] in _SHOWS_NO_FILE
        if not (is_git or words == ["cat"] or words[0] in ("cd", "echo")):
            return False
        words = [it for it, then in itertools.pairwise([*words, ""]) if (it, then) != ("-F", "-")]
        if any(has_secret_name(it) or re.fullmatch(_SHOWING_FLAG, it) for it in words):
            return False
    return True
