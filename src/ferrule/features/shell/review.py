"""Works out, before a command is judged, what it would do and in which sandbox it would run."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.effects import Effect, RunCommand
from ferrule.contracts.errors import Denied
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Json, Note
from ferrule.features.shell.exposure import READ_ONLY, Exposure, SecretExposure
from ferrule.features.shell.git_lines import GitCommand, written_paths
from ferrule.features.shell.git_needs import WRITES_CONFIG, git_needs
from ferrule.features.shell.stops import Stop
from ferrule.policy import Policy
from ferrule.policy.loose import loosely
from ferrule.system.git.own_git import OwnGit
from ferrule.system.network.gate import HostGate
from ferrule.system.protected import GIT_SETTINGS
from ferrule.system.sandbox.view import View
from ferrule.system.secrecy import Secrecy
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import CONFINED, Access, Spawner

_HIDDEN = "hidden from git"


class CommandPlan(Struct, frozen=True):
    effect: RunCommand
    access: Access | None
    further: tuple[Effect, ...] = ()
    """What git needs beyond the usual sandbox."""
    new_folders: tuple[Path, ...] = ()
    history: tuple[str, ...] = ()
    """The secret files of which it cannot see git's versions."""
    env: dict[str, str] = {}
    freezes: bool = False
    """Whether what cannot be restored is read-only to it."""


class Reviewer:
    def __init__(
        self, session: SessionContext, spawner: Spawner, policy: Policy, redact: Redactor
    ) -> None:
        self._session = session
        self._spawner = spawner
        self._policy = policy
        self._secrecy = Secrecy(spawner, redact)

    async def review(self, arguments: Json, stop: Stop) -> CommandPlan:
        """`stop` is what the sandbox kept from this line before, and what it now asks for."""
        line, workspace = arguments["command"], self._session.workspace
        if arguments.get("unsandboxed"):
            await self._secrecy.files(outside=True)
            return CommandPlan(RunCommand(line, unsandboxed=True), None)
        exposure = SecretExposure(line, self._spawner, self._policy, self._secrecy)
        await self._check_denied(exposure)
        if self._policy.is_read_only(line):
            return await self._reading(line, exposure, stop)
        if self._session.spec.perms == "auto" and await self.can_contain():
            plan = await self._contained(line, exposure, stop, bool(arguments.get("network")))
        else:
            plan = CommandPlan(RunCommand(line, exposure=await exposure.of_unhidden()), CONFINED)
        assert plan.access
        secrets = await exposure.secrets_to_commit()
        access = replace(
            plan.access, hidden=tuple(it for it in plan.access.hidden if str(it) not in secrets)
        )
        effect = replace(
            plan.effect,
            commits_secret="".join(secrets[:1]).removeprefix(f"{workspace}/"),
            writes=written_paths(line, workspace),
        )
        plan = replace(plan, effect=effect, access=await exposure.without_denied_history(access))
        uses_git = exposure.git or any(words[0] == "gh" for words in loosely(line).commands)
        # A job may run for hours, which is too long to leave git's configuration open.
        if uses_git and not arguments.get("background"):
            return await self._for_git(plan, exposure.git)
        return plan

    def with_hosts(self, access: Access, gate: Callable[[bool], HostGate]) -> Access:
        """Sends its connections through the filter, if it is contained or a rule names a host.

        `gate` takes whether the command was given the network.
        """
        sandbox, is_open = self._spawner.sandbox, access.network == "open"
        if access.network == "off" or (is_open and not self._policy.restricts_hosts()):
            return access
        if not self._spawner.spec.network:
            return access
        if obstacle := sandbox.why_not_filtered() or sandbox.why_not_contained():
            if is_open:
                self._session.notify(f"net: rules do not hold for commands here: {obstacle}.")
            return access
        return replace(access, network="loopback", hosts=gate(is_open))

    @cached_property
    def _git(self) -> OwnGit:
        return OwnGit(self._spawner.env, self._spawner.spec.repository)

    async def can_contain(self) -> bool:
        if obstacle := await asyncio.to_thread(self._spawner.sandbox.why_not_contained):
            self._session.notify(f"Commands ask, though the mode is auto: {obstacle}.")
        return not obstacle

    async def _check_denied(self, exposure: SecretExposure) -> None:
        """Git cannot read a tracked file that is hidden, and would stop halfway."""
        if not (names := await exposure.tracked_and_denied()):
            return
        for name in names:
            path = str(self._session.workspace / name)
            if any(it.takes_in(path, is_tracked=True) for it in exposure.git):
                raise Denied(
                    f"a deny rule hides the tracked file {name} from commands, so git would take "
                    "it for deleted or changed. Name the files that git should take."
                )
        if _HIDDEN not in self._session.pinned_notes():
            told = (
                f"A deny rule hides tracked files such as {names[0]} from commands. Git may list "
                "them as deleted or changed, but they are not. Leave them alone."
            )
            self._session.note(Note(told, _HIDDEN))

    async def _reading(self, line: str, exposure: SecretExposure, stop: Stop) -> CommandPlan:
        spec = self._session.spec
        if stop.secrets:
            found = Exposure(READ_ONLY, stop.concern)
        elif self._spawner.confines():
            found = await exposure.of_reading(
                is_approved=spec.perms in ("allow", "yolo") and not spec.read_only
            )
        else:
            found = Exposure(READ_ONLY, await exposure.of_unhidden())
        effect = RunCommand(line, not found.reason, exposure=found.reason)
        access = await exposure.without_denied_history(found.access)
        return CommandPlan(effect, access, history=found.history, env=found.env)

    async def _contained(
        self, line: str, exposure: SecretExposure, stop: Stop, network: bool
    ) -> CommandPlan:
        access = Access(network="open" if network else "loopback")
        found = Exposure(access) if stop.secrets else await exposure.of_contained(access)
        reasons = ("it needs the network" * network, found.reason, stop.concern)
        concern = "; ".join(filter(None, reasons))
        reason = found.reason or stop.concern * bool(stop.secrets)
        effect = RunCommand(line, exposure=reason, contained=not concern, concern=concern)
        return CommandPlan(
            effect, found.access, history=found.history, freezes=not stop.unrestorable
        )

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
            frozen=(*access.frozen, *(up / name for up in folders for name in GIT_SETTINGS)),
        )
        return replace(
            review, access=access, further=tuple(needs.effects), new_folders=tuple(needs.made)
        )


def _configs(view: View) -> list[Path]:
    """Git replaces these by renaming, which a mount prevents. `GitGuard` vets them afterwards."""
    return [
        it for it in view.protected if it.name in ("config", "config.worktree") and it.is_file()
    ]
