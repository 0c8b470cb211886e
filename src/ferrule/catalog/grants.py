"""Which of a catalog server's tools a project may use."""

from collections.abc import Sequence

from ferrule.catalog.descriptor import Wanted
from ferrule.catalog.reports import Watcher
from ferrule.catalog.store import Assignment
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.text import count
from ferrule.contracts.tools import parameters
from ferrule.mcpclient import GATES, Definitions, describe, parse_allow_tools


def granted(name: str, wanted: Wanted, offered: Definitions) -> Assignment:
    """What a request asks for. With neither a list nor a permission, that is nothing."""
    if wanted.allow_tools is None:
        permission = wanted.tool_permission
        allow = dict.fromkeys(offered.tools, permission) if permission else {}
        return Assignment(allow=allow, pinned=offered)
    allow = parse_allow_tools(wanted.allow_tools)
    if missing := [tool for tool in allow if tool not in offered.tools]:
        raise FerruleError(
            f"allowTools: {name} has no tool {missing[0]!r}. It has: {', '.join(offered.tools)}."
        )
    return Assignment(allow=allow, explicit=True, pinned=offered)


async def chosen(name: str, offered: Definitions, watcher: Watcher) -> Wanted:
    """Shows the tools to whoever can be asked, and lets them choose."""
    if not offered.tools:
        return Wanted()
    tools = list(offered.tools)
    form = parameters(
        tools={"type": "array", "items": {"type": "string", "enum": tools}, "default": tools},
        permission={"type": "string", "enum": list(GATES), "default": "exec"},
    )
    choices = (Choice("y", "Grant the chosen tools"), Choice("n", "Grant none"))
    title = f"Which tools of {name} may this project use?"
    answer = await watcher.ask(Question("install", title, describe(offered), choices, form, True))
    if answer is None or answer.choice != "y":
        return Wanted()
    values = answer.values or {}
    picked = values.get("tools", tools)
    names = [tool for tool in tools if isinstance(picked, Sequence) and tool in list(picked)]
    return Wanted(allow_tools=dict.fromkeys(names, values.get("permission", "exec")))


def in_words(name: str, assignment: Assignment, offered: Definitions) -> str:
    tools = ", ".join(list(assignment.allow or offered.tools)[:50])
    if assignment.allow:
        return (
            f"Granted {len(assignment.allow)} of its {count(len(offered.tools), 'tool')}: {tools}."
        )
    return (
        f"None of its tools is granted ({tools}). Grant some with `ferrule capability assign "
        f"{name} --allow-tools NAME,NAME`, or all with `--tool-permission read|write|exec`."
    )
