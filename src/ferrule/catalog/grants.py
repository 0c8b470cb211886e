"""Which of a catalog server's tools a project may use."""

from collections.abc import Iterable, Sequence

from ferrule.catalog.descriptor import Wanted
from ferrule.catalog.reports import InstallCallbacks
from ferrule.catalog.store import Assignment, CatalogEntry
from ferrule.contracts.blocks import Block
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.text import count
from ferrule.contracts.tools import parameters
from ferrule.mcpclient import GATES, Definitions, describe, describe_changes, parse_allow_tools


async def decide(
    entry: CatalogEntry,
    wanted: Wanted,
    before: Assignment | None,
    callbacks: InstallCallbacks,
    usual: Sequence[str] = (),
) -> Assignment:
    """What was asked for, else a preset's `usual` tools, else what the user chooses."""
    offered = entry.definitions or Definitions()
    if usual and wanted.allow_tools is None:
        names = [name for name in usual if name in offered.tools]
        wanted = Wanted(allow_tools=dict.fromkeys(names, wanted.tool_permission or "exec"))
    elif not wanted.is_given:
        return _granted(entry.id, await _chosen(entry.id, offered, callbacks), offered)
    assignment = _granted(entry.id, wanted, offered)
    if changes := drift(before, offered, assignment.allow):
        await callbacks.approve_drift(entry.id, changes)
    return assignment


def drift(
    given: Assignment | None, offered: Definitions, tools: Iterable[str]
) -> tuple[Block, ...]:
    """How these tools, and the instructions and prompts, have changed since they were pinned."""
    if not (given and given.pinned):
        return ()
    known = given.pinned.tools.keys() & tools
    return describe_changes(given.pinned.only(known), offered.only(known))


def _granted(name: str, wanted: Wanted, offered: Definitions) -> Assignment:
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


async def _chosen(name: str, offered: Definitions, callbacks: InstallCallbacks) -> Wanted:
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
    answer = await callbacks.ask(Question("install", title, describe(offered), choices, form, True))
    if answer is None or answer.choice != "y":
        return Wanted()
    values = answer.values or {}
    picked = values.get("tools", tools)
    names = [tool for tool in tools if isinstance(picked, Sequence) and tool in list(picked)]
    return Wanted(allow_tools=dict.fromkeys(names, values.get("permission", "exec")))


def in_words(entry: CatalogEntry, given: Assignment, before: Assignment | None) -> str:
    tools = ", ".join(list(given.allow or entry.tools)[:50])
    if not given.allow:
        return (
            f"None of its tools is granted ({tools}). Grant some with `ferrule capability assign "
            f"{entry.id} --allow-tools NAME,NAME`, or all with `--tool-permission read|write|exec`."
        )
    said = f"Granted {len(given.allow)} of its {count(len(entry.tools), 'tool')}: {tools}."
    if lost := [name for name in (before.allow if before else ()) if name not in given.allow]:
        said += f" No longer granted: {', '.join(lost[:50])}."
    return said
