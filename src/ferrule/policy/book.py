"""The written rules that are in force, and which of them a call meets."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from ferrule.contracts.effects import (
    CallServer,
    Connect,
    Effect,
    Fetch,
    ReadPath,
    RunCommand,
    RunProgram,
    UseSkill,
    WritePath,
)
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.setup import Verdict, WrittenRule
from ferrule.contracts.tools import Call
from ferrule.policy.claude_names import all_names, claude_arguments
from ferrule.policy.spelling import CommandRule, HostRule, NetRule, PathRule, ToolRule, meanings
from ferrule.system.protected import real
from ferrule.system.tree.globs import PathGlob

M = TypeVar("M", CommandRule, HostRule, NetRule, PathRule, ToolRule)


class RuleBook:
    def __init__(self, rules: Iterable[WrittenRule], workspace: Path, home: Path) -> None:
        self._workspace = workspace
        self._home = home
        self._sorted: dict[tuple[Verdict, type], list[tuple[WrittenRule, object]]] = {}
        self.idle: dict[WrittenRule, str] = {}
        """Those that have no effect, each with the reason."""
        self.allowed: set[str] = set()
        """The allow rules as they are written."""
        for rule in rules:
            if rule.verdict == "allow":
                self.allowed.add(rule.text)
            try:
                for meaning in meanings(rule, home):
                    kept = self._sorted.setdefault((rule.verdict, type(meaning)), [])
                    kept.append((rule, meaning))
            except FerruleError as error:
                self.idle[rule] = str(error)

    def extend_to(self, repository: Path, checkouts: Sequence[Path]) -> None:
        """Makes each restriction on a path in the repository hold for its copies in these too."""
        for verdict in ("deny", "ask"):
            rules = self.of(verdict, PathRule)
            rules += [
                (rule, PathRule(it.writes, it.glob.moved_to(top / base.relative_to(repository))))
                for top in checkouts
                for rule, it in rules
                if (base := it.glob.base).is_relative_to(repository)
            ]

    def of(self, verdict: Verdict, kind: type[M]) -> list[tuple[WrittenRule, M]]:
        return self._sorted.get((verdict, kind), [])  # type: ignore[return-value]

    def globs(self, verdict: Verdict, *, writes: bool) -> list[PathGlob]:
        return [it.glob for _, it in self.of(verdict, PathRule) if it.writes == writes]

    def met(
        self, verdict: Verdict, effects: Sequence[Effect], call: Call | None
    ) -> WrittenRule | None:
        """The first rule that any part of a call may touch. This errs towards a match."""
        if call and self.of(verdict, ToolRule):
            arguments = claude_arguments(call.tool.name, call.arguments, Path)
            if rule := next(self._on_names(verdict, all_names(call.tool), arguments), None):
                return rule
        return next((rule for effect in effects for rule in self._met(verdict, effect)), None)

    def skipped_below(self, root: Path, *, asking: bool = True) -> Callable[[str], bool]:
        """Tells which files a search must leave out. It has been allowed for `root` itself."""
        bases = self._names(root)
        asked = self.globs("ask", writes=False) if asking else []
        globs = self.globs("deny", writes=False)
        globs += [glob for glob in asked if not any(map(glob.matches, bases))]
        folders = [f"{base.rstrip('/')}/" for base in bases]
        return lambda name: any(it.matches(folder + name) for it in globs for folder in folders)

    def _met(self, verdict: Verdict, effect: Effect) -> Iterator[WrittenRule]:
        match effect:
            case ReadPath(path) | WritePath(path):
                yield from self._on_path(verdict, path, isinstance(effect, WritePath))
            case Fetch(host):
                yield from (rule for rule, it in self.of(verdict, HostRule) if it.fits(host))
            case Connect(to):
                for rule, net in self.of(verdict, NetRule):
                    if to.fits(net.pattern) or (net.pattern == "*" and verdict != "allow"):
                        yield rule
            case RunProgram(name):
                yield from self._on_names(verdict, [name], {})
            case UseSkill(name):
                yield from self._on_names(verdict, ["load_skill", "Skill"], {"skill": name})
            case CallServer(server, tool):
                yield from self._on_names(verdict, _server_names(server, tool), {})
            case RunCommand(line):
                yield from self._on_line(verdict, line)

    def _on_names(self, verdict: Verdict, names: list[str], given: Json) -> Iterator[WrittenRule]:
        return (rule for rule, it in self.of(verdict, ToolRule) if it.fits(names, given))

    def _on_path(self, verdict: Verdict, path: Path, writes: bool) -> Iterator[WrittenRule]:
        rules = self.of(verdict, PathRule)
        names = self._names(path) if rules else ()
        for rule, it in rules:
            if (writes or not it.writes) and any(map(it.glob.matches, names)):
                yield rule

    def _on_line(self, verdict: Verdict, line: str) -> Iterator[WrittenRule]:
        from ferrule.policy.loose import loosely
        from ferrule.policy.named_paths import named_paths

        for rule, it in self.of(verdict, CommandRule):
            fitting = (
                it.fits(words) or it.fits_reordered(words) for words in loosely(line).commands
            )
            if it.fits_text(line.strip()) or any(fitting):
                yield rule
        if self.of(verdict, PathRule):
            for path, writes in named_paths(line, self._workspace, self._home):
                yield from self._on_path(verdict, path, writes)

    def _names(self, path: Path) -> set[str]:
        path = self._workspace / path
        return {os.path.normpath(path), str(real(path)), str(real(path.parent) / path.name)}


def _server_names(server: str, tool: str) -> list[str]:
    """Our name for what a server offers, and Claude Code's, which has `_` for other characters."""
    plugin, _, plain = server.rpartition(":")
    servers = (server, f"plugin_{plugin}_{plain}", plain) if plugin else (server,)
    written = [f"mcp__{name}__{tool}" for name in servers]
    return [f"mcp:{server}:{tool}", *written, *(re.sub(r"[^\w-]", "_", it) for it in written)]
