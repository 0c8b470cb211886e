"""The permission table."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ferrule.contracts.agent import AgentSpec, Perms
from ferrule.contracts.effects import (
    CallServer,
    Change,
    Effect,
    Fetch,
    ReadPath,
    RunCommand,
    RunProgram,
    WritePath,
)
from ferrule.contracts.text import encodable
from ferrule.policy.paths import Paths
from ferrule.policy.readonly import Reading
from ferrule.policy.rules import KINDS, Rules, words_of
from ferrule.system.protected import real
from ferrule.system.survey import Survey


class Decision(Struct, frozen=True):
    verdict: Literal["allow", "ask", "deny"]
    reason: str = ""
    fix: str = ""
    """The flag that would allow the call."""
    rules: tuple[str, ...] = ()
    """What the answer "always" stores."""
    user_only: bool = False
    """No hook may allow it."""

    @property
    def always(self) -> str:
        """The rules as the user is shown them. Empty if "always" is not on offer."""
        return ", ".join(self.rules)


_ALLOW = Decision("allow")


class Policy:
    def __init__(
        self,
        *,
        workspace: Path,
        home: Path,
        state: Path,
        config: Path,
        rules_path: Path,
        allow: Iterable[str],
        sandboxed: Callable[[], bool],
        readable: Callable[[], Iterable[Path]],
        survey: Callable[[], Survey],
        warn: Callable[[str], None],
    ) -> None:
        self.rules = Rules(rules_path, warn)
        self._allow = tuple(allow)
        for rule in self._allow:
            if not rule.startswith(KINDS) and not words_of(rule):
                warn(f"--allow {rule!r} allows nothing: it is empty, or a quote is not closed.")
        self._sandboxed = sandboxed
        self._paths = Paths(workspace, home, state, config, readable, survey)

    def decide(self, effects: Sequence[Effect], agent: AgentSpec) -> Decision:
        """Deny beats ask, which beats allow."""
        needed = max(map(_gate_of, effects), default=0)
        if needed > agent.gate:
            reason = f"it needs gate {needed}, and the gate is {agent.gate}"
            return Decision("deny", reason, f"--gate {needed}")
        if agent.perms == "yolo":
            return _ALLOW
        decisions = (self._judge(effect, agent.perms) for effect in effects)
        asks = [it for it in decisions if it.verdict == "ask"]
        if len(asks) <= 1:
            return asks[0] if asks else _ALLOW
        rules = [rule for ask in asks for rule in ask.rules] if all(a.rules for a in asks) else []
        return _ask(
            "; ".join(dict.fromkeys(ask.reason for ask in asks)),
            "yolo" if any(ask.fix.endswith("yolo") for ask in asks) else "allow",
            rules,
            user_only=any(ask.user_only for ask in asks),
        )

    def remember(self, decision: Decision) -> None:
        if decision.rules:
            self.rules.add(decision.rules)

    def is_secret(self, path: Path) -> bool:
        return self._paths.is_secret(path)

    def is_read_only(self, command: str) -> bool:
        """Whether a command line parses as one that only reads ordinary files."""
        from ferrule.policy import commands

        return commands.is_read_only(command, self._paths)

    def readings(self, command: str) -> list[Reading]:
        """Those commands of a line that only read."""
        from ferrule.policy import commands

        return commands.readings(command, self._paths)

    def _judge(self, effect: Effect, perms: Perms) -> Decision:
        match effect:
            case ReadPath(path):
                return self._path("read", path, self._paths.read_concern(path))
            case WritePath(path):
                return self._path("write", path, self._paths.write_concern(path))
            case Change(what):
                return _ask(f"it makes a lasting change: {what}", "yolo", user_only=True)
            case RunCommand(unsandboxed=True):
                return _ask("it runs outside the sandbox", "yolo", user_only=True)
            case RunCommand() if perms == "ask":
                return self._command(effect)
            case RunProgram(name, asks=True) if perms == "ask":
                return self._unless_allowed(name, f"it runs {name}", "allow")
            case Fetch(host) if perms == "ask":
                return self._unless_allowed(f"fetch:{host}", f"it contacts {host}", "allow")
        return _ALLOW

    def _path(self, kind: str, path: Path, concern: str) -> Decision:
        if not concern:
            return _ALLOW
        target = real(self._paths.workspace / path)
        reason = encodable(f"{target} {concern}".removeprefix(f"{self._paths.workspace}/"))
        if self._paths.is_ours(path):
            return _ask(reason, "yolo", user_only=True)
        return self._unless_allowed(encodable(f"{kind}:{target}"), reason, "yolo")

    def _command(self, effect: RunCommand) -> Decision:
        if not self._sandboxed():
            return _ask("there is no sandbox, so every command asks", "allow")
        if effect.read_only:
            return _ALLOW
        from ferrule.policy import commands

        rules = self._allow, self.rules.all()
        doubt = commands.doubt(effect.command, *rules, self._paths, effect.exposure)
        return _ask(doubt.reason, "allow", doubt.prefixes) if doubt else _ALLOW

    def _unless_allowed(self, rule: str, reason: str, perms: Perms) -> Decision:
        return _ALLOW if rule in self._allowed() else _ask(reason, perms, [rule])

    def _allowed(self) -> list[str]:
        return [*self._allow, *self.rules.all()]


def _ask(
    reason: str, perms: Perms, rules: Iterable[str] = (), *, user_only: bool = False
) -> Decision:
    rules = tuple(dict.fromkeys(rules))
    flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in rules)
    fix = f"{flags} or --perms {perms}" if flags else f"--perms {perms}"
    return Decision("ask", reason, fix, rules, user_only)


def _gate_of(effect: Effect) -> int:
    match effect:
        case RunCommand(unsandboxed=True):
            return 3
        case RunCommand() | Fetch() | RunProgram(asks=True):
            return 2
        case WritePath() | Change():
            return 1
        case ReadPath() | RunProgram() | CallServer():
            return 0  # Where such a tool needs more, its own gate says so.
