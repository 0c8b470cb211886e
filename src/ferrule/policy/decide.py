"""The permission table."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.advice import Fix
from ferrule.contracts.agent import AgentSpec, Perms
from ferrule.contracts.effects import (
    CallServer,
    Change,
    Connect,
    Effect,
    Fetch,
    ReadPath,
    RunCommand,
    RunProgram,
    UseSkill,
    WritePath,
)
from ferrule.contracts.reach import Destination
from ferrule.contracts.setup import WrittenRule
from ferrule.contracts.text import encodable
from ferrule.contracts.tools import Call
from ferrule.policy.book import RuleBook
from ferrule.policy.closed import DeniedPathFinder
from ferrule.policy.paths import Paths
from ferrule.policy.readonly import ReadOnlyCommand
from ferrule.policy.rules import AUTO, READ_ONLY, Rules
from ferrule.policy.spelling import CommandRule, NetRule, PathRule
from ferrule.system.disk.files import git_root
from ferrule.system.protected import other_checkouts, real
from ferrule.system.sandbox.confinement import Confinement
from ferrule.system.sandbox.view import ClosedKind, DeniedPaths


class Decision(Struct, frozen=True):
    verdict: Literal["allow", "ask", "deny"]
    reason: str = ""
    fix: str = ""
    """The flag that would allow the call."""
    rules: tuple[str, ...] = ()
    """What the answer "always" stores."""
    user_only: bool = False
    """No hook may allow it."""
    offers_auto: bool = False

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
        written: Callable[[], tuple[WrittenRule, ...]],
        sandbox: Callable[[], Confinement],
        readable: Callable[[], Iterable[Path]],
        warn: Callable[[str], None],
    ) -> None:
        self.rules = Rules(rules_path, warn)
        self._written = written
        self._home = home
        self._repository = git_root(workspace) or workspace
        self._checkouts: set[Path] = set()
        """The repository's others. None is forgotten, so that a command cannot lift a rule."""
        self._book: tuple[object, RuleBook] | None = None
        self._finder: tuple[object, DeniedPathFinder] | None = None
        self._sandbox = sandbox
        self._paths = Paths(workspace, home, state, config, readable, sandbox)

    @property
    def book(self) -> RuleBook:
        """The written rules as they are now."""
        written = self._written()
        if any(rule.verdict != "allow" for rule in written):
            self._checkouts.update(other_checkouts(self._repository))
        key = written, len(self._checkouts)
        if self._book is None or self._book[0] != key:
            book = RuleBook(written, self._paths.workspace, self._home)
            book.extend_to(self._repository, sorted(self._checkouts))
            self._book = key, book
        return self._book[1]

    def decide(
        self, effects: Sequence[Effect], agent: AgentSpec, call: Call | None = None
    ) -> Decision:
        """Deny beats ask, which beats allow. The `call` is for rules that name a tool."""
        book = self.book
        if rule := book.met("deny", effects, call):
            return Decision("deny", rule.fault or f"{rule} forbids it")
        needed = max(map(_gate_of, effects), default=0)
        if needed > (3 if agent.may_leave_sandbox else agent.gate):
            reason = f"it needs gate {needed}, and the gate is {agent.gate}"
            return Decision("deny", reason, str(Fix("gate", needed)))
        if rule := book.met("ask", effects, call):
            return Decision("ask", f"{rule} covers it", user_only=True)
        if needed == 3 and self._sandbox().backend and self.denies_paths():
            reason = "it runs outside the sandbox, where nothing closes the denied paths"
            return Decision("ask", reason, user_only=True)
        if needed == 3 and self._sandbox().backend and book.of("deny", NetRule):
            reason = "it runs outside the sandbox, where nothing closes the denied hosts"
            return Decision("ask", reason, user_only=True)
        if agent.perms == "yolo":
            return _ALLOW
        decisions = (self._judge(effect, agent.perms, book) for effect in effects)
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

    def remember_auto(self) -> None:
        self.rules.add([AUTO])

    def starts_in_auto(self) -> bool:
        return AUTO in self.rules.all()

    def is_secret(self, path: Path) -> bool:
        return self._paths.is_secret(path)

    def is_denied(self, path: Path) -> bool:
        """Whether a rule forbids reading it."""
        return self.book.met("deny", [ReadPath(path)], None) is not None

    def is_closed(self, path: Path) -> bool:
        """Whether it must not reach the model unasked, as instructions do."""
        held = self.book.met("ask", [ReadPath(path)], None) is not None
        return held or self.is_secret(path) or self.is_denied(path)

    def denies_paths(self) -> bool:
        return bool(self.book.of("deny", PathRule))

    def denied_kind(self) -> ClosedKind | None:
        if not (globs := self.book.globs("deny", writes=False)):
            return None
        rules = str(sorted((str(it.base), it.names) for it in globs))
        return ClosedKind(f"denied {rules}", lambda it: any(g.matches(str(it)) for g in globs))

    def restricts_hosts(self) -> bool:
        return bool(self.book.of("deny", NetRule) or self.book.of("ask", NetRule))

    def denies_host(self, to: Destination) -> str:
        """The rule that forbids it, or nothing."""
        return str(self.book.met("deny", [Connect(to)], None) or "")

    def finder(self, visible: Sequence[Path]) -> Callable[[], DeniedPaths] | None:
        """A search for all that is denied in these folders, unless no path is."""
        if not self.denies_paths():
            return None
        key = self.book, tuple(visible)
        if self._finder is None or self._finder[0] != key:
            self._finder = key, DeniedPathFinder(*key)
        return self._finder[1].find

    def is_read_only(self, command: str) -> bool:
        """Whether a command line parses as one that only reads ordinary files."""
        from ferrule.policy import commands

        return commands.is_read_only(command, self._paths)

    def readings(self, command: str) -> list[ReadOnlyCommand]:
        """Those commands of a line that only read."""
        from ferrule.policy import commands

        return commands.readings(command, self._paths)

    def _judge(self, effect: Effect, perms: Perms, book: RuleBook) -> Decision:
        is_careful = perms in ("ask", "auto")
        match effect:
            case ReadPath(path):
                return self._path("read", path, self._paths.read_concern(path), book)
            case WritePath(path):
                return self._path("write", path, self._paths.write_concern(path), book)
            case Change(what):
                return _ask(f"it makes a lasting change: {what}", "yolo", user_only=True)
            case RunCommand(unsandboxed=True):
                reason = "it runs outside the sandbox, where its changes cannot be undone"
                return _ask(reason, "yolo", user_only=True)
            case RunCommand(commits_secret=name) if name and not _is_named(name, book):
                reason = f"git would add {name} to its history, and that file may hold secrets"
                return _ask(
                    "; ".join(filter(None, (reason, effect.concern))), "yolo", user_only=True
                )
            case RunCommand(contained=True) if perms == "auto":
                return _ALLOW
            case RunCommand() if is_careful:
                decision = self._command(effect, book)
                offers = (
                    decision.verdict == perms == "ask" and not self._sandbox().why_not_contained()
                )
                return replace(decision, offers_auto=offers)
            case RunProgram(name, True) if is_careful and not book.met("allow", [effect], None):
                return self._unless_remembered(name, f"it runs {name}", "allow")
            case Fetch(host) if is_careful and not book.met("allow", [effect], None):
                return self._unless_remembered(f"fetch:{host}", f"it contacts {host}", "allow")
            case Connect(to, False) if not book.met("allow", [effect], None):
                kept = (it[4:] for it in self.rules.all() if it.startswith("net:"))
                if not any(map(to.fits, kept)):
                    return _ask(f"it connects to {to.in_words}", "allow", [f"net:{to}"])
        return _ALLOW

    def _path(self, kind: str, path: Path, concern: str, book: RuleBook) -> Decision:
        if not concern:
            return _ALLOW
        target = real(self._paths.workspace / path)
        reason = encodable(f"{target} {concern}".removeprefix(f"{self._paths.workspace}/"))
        if self._paths.is_ours(path):
            return _ask(reason, "yolo", user_only=True)
        rule = encodable(f"{kind}:{target}")
        if rule in book.allowed or self._is_opened(path, book, writes=kind == "write"):
            return _ALLOW
        return self._unless_remembered(rule, reason, "yolo")

    def _is_opened(self, path: Path, book: RuleBook, *, writes: bool) -> bool:
        """A wide pattern opens no secret file and no configuration. One that names them does."""
        globs = book.globs("allow", writes=writes)
        if self._paths.is_guarded(path, writes=writes):
            globs = [it for it in globs if self._paths.is_guarded(it.example, writes=writes)]
        return any(it.matches(os.path.realpath(self._paths.workspace / path)) for it in globs)

    def _command(self, effect: RunCommand, book: RuleBook) -> Decision:
        if effect.read_only and (self._sandbox().backend or READ_ONLY in book.allowed):
            return _ALLOW
        from ferrule.policy import commands

        rules = [it for _, it in book.of("allow", CommandRule)], self.rules.all()
        doubt = commands.doubt(effect.command, *rules, self._paths, effect.exposure)
        if doubt and effect.read_only:
            return self._unless_remembered(READ_ONLY, "there is no sandbox", "allow")
        return _ask(effect.concern or doubt.reason, "allow", doubt.prefixes) if doubt else _ALLOW

    def _unless_remembered(self, rule: str, reason: str, perms: Perms) -> Decision:
        return _ALLOW if rule in self.rules.all() else _ask(reason, perms, [rule])


def _ask(
    reason: str, perms: Perms, rules: Iterable[str] = (), *, user_only: bool = False
) -> Decision:
    rules = tuple(dict.fromkeys(rules))
    flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in rules)
    fix = f"{flags} or --perms {perms}" if flags else f"--perms {perms}"
    return Decision("ask", reason, fix, rules, user_only)


def _is_named(file: str, book: RuleBook) -> bool:
    """Whether an allow rule has the file among its words, as `git add .env` does."""
    return any(file in re.split(r"[\s()]", rule) for rule in book.allowed)


def _gate_of(effect: Effect) -> int:
    match effect:
        case RunCommand(unsandboxed=True):
            return 3
        case RunCommand() | Fetch() | RunProgram(asks=True):
            return 2
        case WritePath() | Change():
            return 1
        case ReadPath() | RunProgram() | CallServer() | Connect() | UseSkill():
            return 0  # Where such a tool needs more, its own gate says so.
