"""Finds the matchers that fit no tool, and so guard nothing."""

import re
from collections.abc import Iterable, Iterator

from ferrule.config.files import closest
from ferrule.contracts.tools import Tool
from ferrule.features.hooks.hook import TOOL_EVENTS, Hook, claude_name
from ferrule.system.patterns import PatternTooSlow


def idle_matchers(hooks: Iterable[Hook], tools: Iterable[Tool]) -> Iterator[str]:
    names = {it for tool in tools for it in (tool.name, tool.label, *tool.aliases) if it}
    names |= set(map(claude_name, names))
    for hook in hooks:
        if not hook.matcher or hook.event not in TOOL_EVENTS:
            continue
        where = f"{hook.file}, line {hook.line}: the matcher"
        try:
            fits = hook.matches(names)
        except PatternTooSlow as error:
            yield f"{where} cannot be used. {error}"
            continue
        # A list may name another agent's tools on purpose, but a slip is worth telling.
        words = hook.matcher.split("|") if re.fullmatch(r"[\w:|-]+", hook.matcher) else []
        slips = [(it, closest(it, names, 0.85)) for it in words if it not in names]
        if slip := next((it for it in slips if it[1]), None):
            yield f"{where} {slip[0]!r} fits no tool. Did you mean {slip[1]!r}?"
        elif not fits:
            yield f"{where} {hook.matcher!r} fits no tool here. See `ferrule tools list`."
