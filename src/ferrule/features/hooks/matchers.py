"""Whether a hook is meant for a call, and which matchers fit no tool and so guard nothing."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from ferrule.config.files import closest
from ferrule.config.places import Places
from ferrule.contracts.advice import Fix
from ferrule.contracts.effects import Effect, Fetch, ReadPath, RunCommand, WritePath
from ferrule.contracts.setup import WrittenRule
from ferrule.contracts.tools import Call, Tool
from ferrule.features.hooks.shapes import their_names
from ferrule.policy.book import RuleBook
from ferrule.policy.claude_names import LACKING, OURS, all_names
from ferrule.policy.spelling import CommandRule
from ferrule.skillfile.hook import TOOL_EVENTS, Hook
from ferrule.system.patterns import PatternTooSlow, compile_pattern

_WRITERS = ("write_file", "edit_file")


def matches(hook: Hook, names: Iterable[str]) -> bool:
    """May raise `PatternTooSlow`. In Claude Code's form, a pattern need not fit a whole name."""
    pattern = compile_pattern(hook.matcher)
    is_list = re.fullmatch(r"[\w| -]+", hook.matcher) and not hook.dialect.startswith("gemini:")
    if hook.claude and not is_list:
        return any(pattern.search(name) is not None for name in names)
    return any(map(pattern.fullmatch, names))


def names_for(hook: Hook, tool: Tool, path: Path | None = None) -> list[str]:
    """Every name by which a hook's matcher may mean a tool, its own agent's first."""
    ours = [it for it in all_names(tool) if it not in OURS]
    return [*their_names(hook, tool, path), *ours, tool.label.replace(":", "__") or tool.name]


def first_match(hook: Hook, names: Iterable[str]) -> str | None:
    return next((name for name in names if matches(hook, [name])), None)


def meets_condition(hook: Hook, call: Call, places: Places) -> bool:
    """Whether a call fits the hook's `if`. In doubt it does, so that a guard is not passed by."""
    rule = WrittenRule("ask", hook.condition, "", places.workspace, places.workspace, True)
    book = RuleBook([rule], places.workspace, places.home)
    meant, tool = OURS.get(hook.condition.partition("(")[0].strip()), call.tool.name
    if meant and meant != tool and not (meant in _WRITERS and tool in _WRITERS):
        return False
    if book.idle:
        return hook.condition.partition("(")[0] not in LACKING
    effects = _effects(call, places)
    return book.met("ask", effects, call) is not None or _may_hide(book, effects)


def idle_matchers(hooks: Iterable[Hook], tools: Iterable[Tool]) -> Iterator[tuple[Hook, str]]:
    tools = list(tools)
    for hook in hooks:
        if not hook.matcher or hook.event not in TOOL_EVENTS:
            continue
        names = {name for tool in tools for name in names_for(hook, tool)}
        where = f"{hook.file}, line {hook.line}: the matcher"
        try:
            fits = matches(hook, names)
        except PatternTooSlow as error:
            yield hook, f"{where} cannot be used. {error}"
            continue
        # A list may name another agent's tools on purpose, but a slip is worth telling.
        words = hook.matcher.split("|") if re.fullmatch(r"[\w:|-]+", hook.matcher) else []
        slips = [(it, closest(it, names, 0.85)) for it in words if it not in names | LACKING]
        if slip := next((it for it in slips if it[1]), None):
            yield hook, f"{where} {slip[0]!r} fits no tool. Did you mean {slip[1]!r}?"
        elif not fits:
            yield hook, f"{where} {hook.matcher!r} fits no tool here. See {Fix('tools')}."


def _effects(call: Call, places: Places) -> list[Effect]:
    """Before a call is prepared, only its arguments tell."""
    arguments = call.arguments
    if call.effects:
        return list(call.effects)
    if call.tool.name == "run_shell":
        return [RunCommand(arguments["command"])]
    if call.tool.name == "fetch_url":
        url = arguments["url"].strip()
        return [Fetch(urlsplit(url if ":/" in url else f"//{url}").hostname or "")]
    if isinstance(path := arguments.get("path"), str):
        return [(WritePath if call.tool.name in _WRITERS else ReadPath)(places.resolve(path))]
    return []


def _may_hide(book: RuleBook, effects: Sequence[Effect]) -> bool:
    """Whether a variable stands where the condition has a word, as in `git $ACTION`."""
    from ferrule.policy.loose import loosely

    lines = (effect.command for effect in effects if isinstance(effect, RunCommand))
    for words in (it for line in lines for it in loosely(line).commands):
        at = next((at for at, word in enumerate(words) if re.match(r"[$`]", word)), None)
        for _, rule in book.of("ask", CommandRule) if at is not None else ():
            if rule.words[at:] and tuple(words[:at]) == rule.words[:at]:
                return True
    return False
