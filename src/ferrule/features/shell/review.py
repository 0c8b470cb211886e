"""Works out, before a command is judged, what it would do and in which sandbox it would run."""

import asyncio
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.effects import Effect, RunCommand
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Json
from ferrule.features.shell.exposure import SecretExposure
from ferrule.features.shell.git_lines import GitCommand, git_commands
from ferrule.features.shell.git_needs import WRITES_CONFIG, git_needs
from ferrule.features.shell.history import read_only_access
from ferrule.features.shell.losses import loss
from ferrule.policy import Policy
from ferrule.policy.loose import loosely
from ferrule.system.git.own_git import OwnGit
from ferrule.system.protected import GIT_SETTINGS, real
from ferrule.system.sandbox.view import View
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import CONFINED, Access, Spawner


class CommandPlan(Struct, frozen=True):
    effect: RunCommand
    access: Access | None
    further: tuple[Effect, ...] = ()
    """What git needs beyond the usual sandbox."""
    new_folders: tuple[Path, ...] = ()


class Reviewer:
    def __init__(
        self, session: SessionContext, spawner: Spawner, policy: Policy, redact: Redactor
    ) -> None:
        self._session = session
        self._spawner = spawner
        self._policy = policy
        self._lookout = SecretExposure(spawner, redact)

    async def review(self, arguments: Json) -> CommandPlan:
        line, network = arguments["command"], bool(arguments.get("network"))
        if arguments.get("unsandboxed"):
            return CommandPlan(RunCommand(line, unsandboxed=True), None)
        is_auto = self._session.spec.perms == "auto" and await self.can_contain()
        readings, reads = self._policy.readings(line), self._policy.is_read_only(line)
        if reads:
            exposure = await self._lookout.exposure(readings, alone=self._spawner.confines())
            effect = RunCommand(line, not exposure.reason, exposure=exposure.reason)
            return CommandPlan(effect, read_only_access(exposure.hidden))
        git = git_commands(line, self._session.workspace)
        if is_auto:
            review = await self._contained(line, git, network=network)
        else:
            exposure = await self._lookout.exposure(readings, alone=False)
            review = CommandPlan(RunCommand(line, exposure=exposure.reason), CONFINED)
        uses_git = git or any(words[0] == "gh" for words in loosely(line).commands)
        # A job may run for hours, which is too long to leave git's configuration open.
        if uses_git and not arguments.get("background"):
            return await self._for_git(review, git)
        return review

    @cached_property
    def _git(self) -> OwnGit:
        return OwnGit(self._spawner.env, self._spawner.spec.repository)

    async def can_contain(self) -> bool:
        if obstacle := await asyncio.to_thread(self._spawner.sandbox.why_not_contained):
            self._session.notify(f"Commands ask, though the mode is auto: {obstacle}.")
        return not obstacle

    async def _contained(self, line: str, git: list[GitCommand], *, network: bool) -> CommandPlan:
        exposure = await self._lookout.contained(line, self._policy.readings(line), git)
        workspace = self._session.workspace
        concern = exposure.reason or await asyncio.to_thread(
            loss, line, workspace, self._git, self._is_recorded
        )
        hidden = exposure.hidden
        if network:
            concern = "; ".join(filter(None, ("it needs the network", concern)))
            # Without this file, private packages would be asked of the public registry.
            hidden = tuple(it for it in hidden if it.name != ".npmrc")
        effect = RunCommand(line, exposure=exposure.reason, contained=not concern, concern=concern)
        return CommandPlan(effect, Access(hidden=hidden, network="open" if network else "loopback"))

    def _is_recorded(self, path: Path) -> bool:
        """Or out of the command's reach, or of no lasting worth."""
        spec = self._spawner.spec
        kept = (spec.workspace, *spec.added())
        is_exposed = any(path.is_relative_to(real(it)) for it in spec.extra_rw)
        return any(map(path.is_relative_to, kept)) or not is_exposed

    async def _for_git(self, review: CommandPlan, git: list[GitCommand]) -> CommandPlan:
        sandbox, access = self._spawner.sandbox, review.access
        if access is None or not sandbox.backend:
            return review
        view = sandbox.view(await sandbox.with_rules(access))
        assert view
        if not sandbox.hides_files:
            view = replace(view, protected=frozenset())
        needs = await asyncio.to_thread(git_needs, git, view, self._git)
        writes_config = not git or any(it.action in WRITES_CONFIG for it in git)
        folders = (up for it in needs.remotes for up in (it, it / ".git"))
        access = replace(
            access,
            read=tuple(needs.read),
            write=tuple(needs.write),
            opened=(*needs.write, *(_configs(view) if writes_config else ())),
            frozen=tuple(folder / name for folder in folders for name in GIT_SETTINGS),
        )
        return CommandPlan(review.effect, access, tuple(needs.effects), tuple(needs.made))


def _configs(view: View) -> list[Path]:
    """Git replaces these by renaming, which a mount prevents. `GitGuard` vets them afterwards."""
    return [
        it for it in view.protected if it.name in ("config", "config.worktree") and it.is_file()
    ]
