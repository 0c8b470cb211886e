"""`tools/list` and `tools/call`: the servers' tools, and the gateway's own four."""

import shlex
from collections.abc import Iterator
from functools import partial
from typing import Literal

import msgspec
from msgspec.structs import replace

from ferrule.contracts.messages import Json
from ferrule.contracts.text import count, one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, ToolSpec, parameters
from ferrule.features.mcp.server import McpServer
from ferrule.features.skills.listing import line
from ferrule.features.toolsearch.finder import ToolFinder
from ferrule.gateway.gateway import Gateway, Requester
from ferrule.gateway.offer import Offer, OfferedTool
from ferrule.gateway.results import text_result, tool_result
from ferrule.gateway.skills import LOAD_SKILL, SkillShelf
from ferrule.mcpclient import protocol
from ferrule.mcpclient.peer import RpcError
from ferrule.search.budget import shortened

Listing = Literal["all", "search"]

MOST_LISTED_BYTES = 20_000
FOUND_TOOLS = 5
FOUND_SKILLS = 3

_SEARCH = ToolSpec(
    "search_tools",
    "Find more tools and skills by keywords.",
    parameters("query", query="string"),
)
_CALL = ToolSpec(
    "call_tool",
    "Call a found tool.",
    parameters("name", name="string", arguments={"type": "object", "additionalProperties": True}),
)
_CALL_READ = replace(_CALL, name="call_read_tool", description="Call a found read-only tool.")
_NAMED_BYTES = 120
_INSTRUCTION_BYTES = 4_000


class ToolDesk:
    """One client's view of the tools."""

    def __init__(
        self,
        gateway: Gateway,
        skills: SkillShelf,
        listing: Listing | None,
        *,
        shared: bool,
        code: bool,
    ) -> None:
        self._offers_code = code
        self._is_shared = shared
        self._gateway = gateway
        self._skills = skills
        self._listing = listing
        self._finder: tuple[Offer, ToolFinder] | None = None
        self._instructed: set[str] = set()
        """The servers' instructions that this client has had."""

    def listed(self, offer: Offer) -> list[Json]:
        has_skills = bool(self._skills.skills().skills)
        names = [it.name for it in offer.servers if it.usable.tools] + ["skills"] * has_skills
        about = f" Has: {shortened(', '.join(names), _NAMED_BYTES)}" if names else ""
        search = _own(replace(_SEARCH, description=_SEARCH.description + about))
        if self._lists_all(offer):
            tools = [it.listed() for it in offer.tools.values()] + [search] * has_skills
        else:
            tools = [search, _own(_CALL, reads_only=False), _own(_CALL_READ)]
        if self._offers_code:
            tools.append(_own(self._code_tool(offer, Requester()), reads_only=False))
        return tools + [_own(LOAD_SKILL)] * has_skills

    def instructions(self, offer: Offer) -> str:
        """Where tools are searched, a server's instructions come with the first that is found."""
        servers = offer.servers if self._lists_all(offer) else ()
        return "\n\n".join([*self._new_instructions(*servers), *_held(offer)])

    async def call(self, name: str, arguments: Json, requester: Requester) -> Json:
        only_read = name == _CALL_READ.name
        if is_inner := only_read or name == _CALL.name:
            try:
                name, arguments = _inner_call(arguments)
            except msgspec.DecodeError as error:
                return text_result(f"Bad arguments for {name}: {error}.", is_error=True)
        if name == _SEARCH.name:
            tool = Tool(name, "", _SEARCH.schema, self._prepare_search)
        elif name == LOAD_SKILL.name:
            tool = await self._skills.load_tool()
        elif name == "run_code" and self._offers_code and not only_read:
            tool = self._code_tool(await self._gateway.offer(), requester)
        elif found := await self._find(name):
            tool = found.tool
            if only_read and not (found.reads_only or tool.held):
                tool = replace(tool, held="it is not granted as `read`. Use call_tool.")
        else:
            text = f"There is no tool {one_line(name, 80)!r}. Find one with search_tools."
            if not is_inner:
                raise RpcError(protocol.INVALID_PARAMS, text)
            return text_result(text, is_error=True)
        output = await self._run(name, tool, requester, arguments)
        return tool_result(output, self._gateway.project.redactor)

    async def _run(self, name: str, tool: Tool, requester: Requester, arguments: Json) -> Output:
        """If the client could not be asked about this call, its refusal names the command."""
        requester = replace(requester, unasked="")
        output = await self._gateway.call(tool, arguments, requester)
        if not (requester.unasked and output.is_error) or name == "run_code":
            return output
        command = _by_hand(name, arguments, await self._find(name))
        text = f"{output.text} This client cannot ask the user, who can run `{command}`."
        return replace(output, text=self._gateway.project.redactor(text), original=None)

    def _code_tool(self, offer: Offer, requester: Requester) -> Tool:
        from ferrule.features.code.calls import Callee
        from ferrule.features.code.extension import code_tool

        gateway, project = self._gateway, self._gateway.project

        def callees() -> dict[str, Callee]:
            return {
                name: Callee(it.tool, partial(self._run, name, it.tool, requester))
                for name, it in offer.tools.items()
            }

        return code_tool(gateway.session.context, project.spawner, project.redactor, callees)

    def _lists_all(self, offer: Offer) -> bool:
        """With no tools yet, a search finds those that are granted later."""
        if self._listing:
            return self._listing == "all"
        return bool(offer.tools) and offer.size <= MOST_LISTED_BYTES

    async def _find(self, name: str) -> OfferedTool | None:
        if found := (await self._gateway.offer(thorough=False)).find_tool(name):
            return found
        offer = await self._gateway.offer()
        return offer.find_tool(name) or offer.refused_tool(name)

    def _prepare_search(self, arguments: Json) -> PreparedCall:
        query = arguments["query"]
        return PreparedCall(one_line(query), partial(self._search, query), parallel=True)

    async def _search(self, query: str) -> Output:
        offer, index = await self._gateway.offer(), self._gateway.project.index
        if self._finder is None or self._finder[0] is not offer:
            named = (replace(it.tool, name=name) for name, it in offer.tools.items())
            self._finder = offer, ToolFinder(index, named)
        ranked = await index.offload(partial(self._finder[1].search, query, FOUND_TOOLS))
        tools = [offer.tools[it.name] for it in ranked]
        visible = await self._skills.fresh_skills()
        skills = await index.offload(partial(visible.search, query, FOUND_SKILLS))
        parts = []
        if tools:
            parts.append("\n".join(["Tools, best first:", *map(_described, tools)]))
        if skills:
            head = "Skills (before a task that one fits, call load_skill with its id):"
            parts.append("\n".join([head, *(line(it, 600) for it in skills)]))
        parts += self._new_instructions(*(it.server for it in tools))
        nothing = f"Nothing matches among {count(len(offer.tools), 'tool')}. Try other words."
        return Output("\n\n".join(parts or [nothing, *_held(offer)]))

    def _new_instructions(self, *servers: McpServer) -> Iterator[str]:
        if self._is_shared:
            self._instructed.clear()
        for server in servers:
            said = server.usable.instructions.strip() if server.usable.tools else ""
            if said and said not in self._instructed:
                self._instructed.add(said)
                text = (
                    said if len(said) <= _INSTRUCTION_BYTES else f"{said[:_INSTRUCTION_BYTES]} […]"
                )
                yield f"MCP server {server.name} says of its tools:\n{text}"


class _InnerCall(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: Json | str | None = None


def _inner_call(given: Json) -> tuple[str, Json]:
    """Some models write the arguments as JSON text."""
    call = msgspec.convert(given, _InnerCall)
    if isinstance(call.arguments, str):
        return call.name, msgspec.json.decode(call.arguments or "{}", type=Json)
    return call.name, call.arguments or {}


def _own(spec: ToolSpec, *, reads_only: bool = True) -> Json:
    return {
        "name": spec.name,
        "description": spec.description,
        "inputSchema": spec.schema,
        "annotations": {"readOnlyHint": reads_only},
    }


def _described(found: OfferedTool) -> str:
    name, tool = found.tool.name.removeprefix("mcp__"), found.tool
    mark = " (read-only)" if found.reads_only else ""
    schema = msgspec.json.encode(tool.schema).decode()
    return f"- {name}{mark}: {one_line(tool.description, 2_000)}\n  Arguments: {schema}"


def _held(offer: Offer) -> list[str]:
    concerns = offer.concerns()
    more = [f"`ferrule mcp list` shows {len(concerns) - 3:,} more."] * (len(concerns) > 3)
    return [" ".join(["For the user:", *concerns[:3], *more])] if concerns else []


def _by_hand(name: str, arguments: Json, found: OfferedTool | None) -> str:
    """The command with which the user can do it in a terminal."""
    if found is None:
        return shlex.join(["ferrule", "skills", "show", str(arguments.get("id", name))])
    if found.own_name not in found.server.usable.tools:
        return found.server.approve_command
    text = msgspec.json.encode(arguments).decode()
    words = [found.server.name, found.own_name, text if len(text) <= 1_000 else "JSON"]
    return shlex.join(["ferrule", "mcp", "call", *words])
