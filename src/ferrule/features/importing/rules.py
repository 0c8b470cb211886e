"""Other agents' permission rules, in a spelling that Ferrule reads."""

import ast
import itertools
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ferrule.config.other_agents import AGENTS, Agent
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import objects, table, texts
from ferrule.contracts.setup import VERDICTS, Verdict
from ferrule.policy.claude_names import claude_names

Rules = Iterator[tuple[Verdict | None, str]]
"""A rule with no verdict is one that has no counterpart, as it was written."""

_VERDICTS: dict[object, Verdict] = {it: it for it in VERDICTS}
_VERDICTS |= {"prompt": "ask", "ask_user": "ask", "forbidden": "deny"}
_MOST_ALTERNATIVES = 200
_GEMINI_TOOLS = {it[0]: claude_names(ours)[0] for ours, it in AGENTS["gemini"].tools.items()}
_GEMINI_TOOLS |= {"search_file_content": "Grep", "ShellTool": "Bash", "ReadFileTool": "Read"}
_GEMINI_TOOLS |= {"WriteFileTool": "Write", "EditTool": "Edit", "WebFetchTool": "WebFetch"}
_GEMINI_TOOLS |= {"GlobTool": "Glob", "GrepTool": "Grep"}
_GEMINI_KEYS = {
    *("toolName", "mcpName", "commandPrefix", "decision", "priority", "modes", "interactive"),
    *("denyMessage", "deny_message", "allowRedirection", "allow_redirection", "name"),
}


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
        "ask": tools.get("confirmationRequired"),
        "deny": tools.get("exclude", settings.get("excludeTools")),
    }
    for verdict, value in lists.items():
        for text in texts(value):
            name, _, prefix = text.removesuffix(")").partition("(")
            yield _gemini_rule(verdict, name, prefix)
    if core := texts(tools.get("core", settings.get("coreTools"))):
        kept = [_GEMINI_TOOLS.get(it.partition("(")[0]) for it in core]
        yield from (("deny", it) for it in dict.fromkeys(_GEMINI_TOOLS.values()) if it not in kept)
        yield from ((None, f"only {it}") for it in core if "(" in it)
    for rule in objects(settings.get("rule")):
        yield from _gemini_policy(rule)


def _gemini_policy(rule: Json) -> Rules:
    """A rule with a condition that ours cannot state is named, and not adopted."""
    verdict = _VERDICTS.get(str(rule.get("decision")))
    is_usual = "default" in (texts(rule.get("modes")) or ["default"])
    if not (set(rule) <= _GEMINI_KEYS and is_usual and rule.get("interactive", True)):
        verdict = None
    server = rule.get("mcpName")
    for name in texts(rule.get("toolName")) or ["*" if server else "run_shell_command"]:
        if verdict and isinstance(server, str):
            yield verdict, f"mcp:{server}:{name}"
        else:
            for prefix in texts(rule.get("commandPrefix")) or [""]:
                yield _gemini_rule(verdict, name, prefix)


def _gemini_rule(verdict: Verdict | None, name: str, prefix: str) -> tuple[Verdict | None, str]:
    if verdict and not prefix and (of_server := re.fullmatch(r"mcp_([^_]+)_(.+)", name)):
        return verdict, f"mcp:{of_server[1]}:{of_server[2]}"
    ours = _GEMINI_TOOLS.get(name)
    if verdict is None or ours is None or (prefix and ours != "Bash"):
        return None, f"{name}({prefix})" if prefix else name
    return verdict, f"Bash({prefix.strip()} *)" if prefix else ours


def _opencode(settings: Json) -> Rules:
    """There the last rule that fits wins, so a catch-all before exceptions is only a default."""
    tools = {
        "bash": "Bash",
        "shell": "Bash",
        "read": "Read",
        "edit": "Edit",
        "write": "Write",
        "webfetch": "WebFetch",
    }
    written: list[tuple[Any, ...]] = [
        (action, pattern, effect)
        for action, value in table(settings, "permission").items()
        for pattern, effect in (value if isinstance(value, dict) else {"*": value}).items()
    ]
    listed = objects(settings.get("permissions"))
    written += [tuple(map(it.get, ("action", "resource", "effect"))) for it in listed]
    off = [name for name, is_on in table(settings, "tools").items() if is_on is False]
    written += [(name, "*", "deny") for name in off if name in tools]
    for at, (action, pattern, effect) in enumerate(written):
        verdict, tool = _VERDICTS.get(str(effect)), tools.get(str(action))
        is_default = any(it[0] == action and it[2] == "allow" for it in written[at + 1 :])
        if verdict is None or tool is None:
            yield None, f"{action} {pattern}"
        elif pattern != "*":
            yield verdict, f"{tool}({pattern})"
        elif verdict == "allow" or not (is_default or (verdict == "ask" and tool == "Bash")):
            yield verdict, tool
