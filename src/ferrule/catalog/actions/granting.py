"""Decides which of a catalog server's tools a project is granted, and says so."""

from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.catalog.actions.installer import Installer
from ferrule.catalog.sources.browser import SAFE_TOOLS
from ferrule.catalog.storage.entry import CatalogEntry
from ferrule.catalog.storage.grants import Grant
from ferrule.catalog.types.decisions import Answers, Decision
from ferrule.catalog.types.descriptor import Preset, RequestedGrants
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.text import count
from ferrule.contracts.tools import parameters
from ferrule.mcpclient import GATES, Definitions, describe, parse_allow_tools


def usual_tools(entry: CatalogEntry) -> tuple[str, ...]:
    """The tools that are granted by default: a preset's safe ones, and no other server's."""
    safe = SAFE_TOOLS if isinstance(entry.source, Preset) else ()
    return tuple(name for name in safe if name in entry.tools)


async def decide(
    entry: CatalogEntry,
    wanted: RequestedGrants,
    before: Grant,
    answers: Answers,
    usual: Sequence[str] = (),
) -> Grant:
    """What was asked for, else the `usual` tools, else what the user chooses."""
    offered = entry.definitions or Definitions()
    if usual and wanted.allow_tools is None:
        wanted = RequestedGrants(allow_tools=dict.fromkeys(usual, wanted.tool_permission or "exec"))
    elif not wanted.is_given:
        return _granted(entry.id, await _chosen(entry, offered, answers), offered)
    grant = _granted(entry.id, wanted, offered)
    if changes := before.drift(offered, grant.tools):
        title = f"MCP server {entry.id} has changed. Approve the changes?"
        await answers.require(Decision.of("drift", entry.id, title, changes))
    return grant


async def with_reach(installer: Installer, entry: CatalogEntry, grant: Grant) -> Grant | None:
    """The grant with the reach that the request has settled. None for what has no grant."""
    reach = await installer.reach_of(entry)
    return replace(grant, reach=reach) if entry.server and grant.approved else None


def _granted(name: str, wanted: RequestedGrants, offered: Definitions) -> Grant:
    """What a request asks for. With neither a list nor a permission, that is nothing."""
    if wanted.allow_tools is None:
        permission = wanted.tool_permission
        allow = dict.fromkeys(offered.tools, permission) if permission else {}
        return Grant(allow=allow, approved=offered)
    allow = parse_allow_tools(wanted.allow_tools)
    if missing := [tool for tool in allow if tool not in offered.tools]:
        raise FerruleError(
            f"allowTools: {name} has no tool {missing[0]!r}. It has: {', '.join(offered.tools)}."
        )
    return Grant(allow=allow, explicit=True, approved=offered)


async def _chosen(entry: CatalogEntry, offered: Definitions, answers: Answers) -> RequestedGrants:
    """Shows the tools to whoever can be asked, and lets them choose."""
    if not offered.tools:
        return RequestedGrants()
    tools = list(offered.tools)
    usual = list(usual_tools(entry)) or tools
    form = parameters(
        tools={"type": "array", "items": {"type": "string", "enum": tools}, "default": usual},
        permission={"type": "string", "enum": list(GATES), "default": "exec"},
    )
    choices = (Choice("y", "Grant the chosen tools"), Choice("n", "Grant none"))
    title = f"Which tools of {entry.id} may this project use?"
    question = Question("install", title, describe(offered), choices, form, True)
    answer = await answers.to(Decision("tools", entry.id, question))
    if answer.choice != "y":
        return RequestedGrants()
    values = answer.values or {}
    picked = values.get("tools", usual)
    names = [tool for tool in tools if isinstance(picked, Sequence) and tool in list(picked)]
    return RequestedGrants(allow_tools=dict.fromkeys(names, values.get("permission", "exec")))


def in_words(entry: CatalogEntry, given: Grant, before: Grant) -> str:
    tools = ", ".join(list(given.tools or entry.tools)[:50])
    if not given.tools:
        return f"None of its tools is granted ({tools}). " + advice(
            f"Grant some with `ferrule capability assign {entry.id} --allow-tools NAME,NAME`, "
            "or all with `--tool-permission read|write|exec`.",
            web="Grant tools, under Skills & tools, changes that.",
            terminal=f"Open {entry.id} under Installed for that.",
        )
    said = f"Granted {len(given.tools)} of its {count(len(entry.tools), 'tool')}: {tools}."
    if lost := [name for name in before.tools if name not in given.tools]:
        said += f" No longer granted: {', '.join(lost[:50])}."
    return said
