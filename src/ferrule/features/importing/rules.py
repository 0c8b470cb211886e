"""Other agents' permission rules, in a spelling that Ferrule reads."""

import ast
import itertools
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ferrule.config.other_agents import Agent
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.setup import VERDICTS, Verdict
from ferrule.mcpclient.dialects import table, texts
from ferrule.skillfile.hook import GEMINI_TOOLS

Rules = Iterator[tuple[Verdict | None, str]]
"""A rule with no verdict is one that has no counterpart, as it was written."""

_VERDICTS: dict[object, Verdict] = {it: it for it in VERDICTS}
_VERDICTS |= {"prompt": "ask", "ask_user": "ask", "forbidden": "deny"}
_MOST_ALTERNATIVES = 200


def rules_of(agent: Agent, settings: Json, path: Path) -> Rules:
    match agent:
        case "claude" | "cursor":
            for verdict in VERDICTS:
                for text in texts(table(settings, "permissions").get(verdict)):
                    yield verdict, _cursor(text) if agent == "cursor" else _claude(text, path)
        case "gemini":
            yield from _gemini(settings)
        case "opencode":
            yield from _opencode(settings)
        case "vscode":
            for command, is_on in table(settings, "chat.tools.terminal.autoApprove").items():
                if re.fullmatch(r"/.*/\w*", command) or not isinstance(is_on, bool):
                    yield None, command
                else:
                    yield "allow" if is_on else "ask", f"Bash({command} *)"


def codex_rules(text: str, path: Path) -> Rules:
    """Its files are Starlark, which Python can parse. Nothing in them is run."""
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError) as error:
        raise FerruleError(f"{path}: its rules cannot be read: {error}.") from None
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(ast.Name("prefix_rule"), [], keywords)):
                try:
                    given = {it.arg: ast.literal_eval(it.value) for it in keywords}
                    verdict = _VERDICTS[given.get("decision", "allow")]
                    choices = itertools.product(*map(texts, given["pattern"]))
                except (ValueError, KeyError, TypeError):
                    yield None, f"line {statement.lineno}"
                else:
                    for words in itertools.islice(choices, _MOST_ALTERNATIVES):
                        yield verdict, shlex.join(words)
            case _:
                yield None, f"line {statement.lineno}"


def _claude(text: str, path: Path) -> str:
    """In the user's own settings, `/x` starts at that file's folder."""
    return re.sub(r"^(Read|Edit|Write)\(/(?!/)", lambda it: f"{it[1]}(/{path.parent}/", text)


def _cursor(text: str) -> str:
    name, _, inner = text.removesuffix(")").partition("(")
    if name == "Shell":
        command, _, arguments = inner.partition(":")
        return "Bash" if not command.strip("*") else f"Bash({command} {arguments or '*'})"
    if name == "Mcp":
        return f"mcp:{inner}"
    if name == "WebFetch":
        return f"WebFetch(domain:{inner})"
    return f"{name.lower()}:{inner}" if name in ("Read", "Write") and inner else text


def _gemini(settings: Json) -> Rules:
    tools = table(settings, "tools")
    lists: dict[Verdict, Any] = {
        "allow": tools.get("allowed", settings.get("allowedTools")),
        "deny": tools.get("exclude", settings.get("excludeTools")),
    }
    for verdict, value in lists.items():
        for text in texts(value):
            name, _, prefix = text.removesuffix(")").partition("(")
            yield _gemini_rule(verdict, name, prefix)
    for rule in settings["rule"] if isinstance(settings.get("rule"), list) else ():
        rule = table(rule)
        is_plain = set(rule) <= {"toolName", "commandPrefix", "decision", "priority"}
        for name in texts(rule.get("toolName")) or ["run_shell_command"]:
            for prefix in texts(rule.get("commandPrefix")) or [""]:
                known = _VERDICTS.get(str(rule.get("decision"))) if is_plain else None
                yield _gemini_rule(known, name, prefix)


def _gemini_rule(verdict: Verdict | None, name: str, prefix: str) -> tuple[Verdict | None, str]:
    ours = {theirs: ours for ours, theirs in GEMINI_TOOLS.items()} | {"ShellTool": "Bash"}
    if verdict is None or name not in ours or (prefix and ours[name] != "Bash"):
        return None, f"{name}({prefix})" if prefix else name
    return verdict, f"Bash({prefix.strip()} *)" if prefix else ours[name]


def _opencode(settings: Json) -> Rules:
    """There the last rule that fits wins, so a catch-all before exceptions is only a default."""
    tools = {
        "bash": "Bash",
        "shell": "Bash",
        "read": "Read",
        "edit": "Edit",
        "webfetch": "WebFetch",
    }
    written: list[tuple[Any, ...]] = [
        (action, pattern, effect)
        for action, value in table(settings, "permission").items()
        for pattern, effect in (value if isinstance(value, dict) else {"*": value}).items()
    ]
    listed = settings["permissions"] if isinstance(settings.get("permissions"), list) else []
    written += [tuple(map(table(it).get, ("action", "resource", "effect"))) for it in listed]
    for at, (action, pattern, effect) in enumerate(written):
        verdict, tool = _VERDICTS.get(str(effect)), tools.get(str(action))
        is_default = any(it[0] == action and it[2] == "allow" for it in written[at + 1 :])
        if verdict is None or tool is None:
            yield None, f"{action} {pattern}"
        elif pattern != "*":
            yield verdict, f"{tool}({pattern})"
        elif verdict == "allow" or not (is_default or (verdict == "ask" and tool == "Bash")):
            yield verdict, tool
