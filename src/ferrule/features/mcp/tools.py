"""A server's approved tools and its resources, as the session's tools."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.effects import CallServer
from ferrule.contracts.errors import Denied, ToolError
from ferrule.contracts.events import Progress, Question
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters, running_call
from ferrule.features.mcp.context import UserChannel
from ferrule.features.mcp.server import McpServer
from ferrule.features.mcp.wording import approval, not_granted
from ferrule.mcpclient import GATES, OfferedItem, wire_name
from ferrule.mcpclient.schemas import cleaned

if TYPE_CHECKING:
    from ferrule.mcpclient.connection import Connection


def server_tools(server: McpServer, user: UserChannel, plain_name: str = "") -> Iterator[Tool]:
    allow = server.source.allow or {}

    def tool(name: str, description: str, schema: Json, held: str = "") -> Tool:
        wire = wire_name(server.name, name)
        written = (f"mcp__{it}__{name}" for it in (server.name, plain_name) if it)
        return Tool(
            wire,
            description,
            schema,
            partial(_prepare, server, user, name),
            gate=GATES[allow.get(name, "exec")],
            tier="if_room",
            label=f"mcp:{server.name}:{name}",
            aliases=tuple(it for it in written if it != wire),
            group=server.name,
            held=held,
        )

    for name, definition in server.usable.tools.items():
        yield tool(name, definition.description, cleaned(definition.schema))
    why = f"it is new or has changed, and is not approved. Run {approval(server.name)}."
    for item in server.held.items:
        if item.kind == "tool":
            yield tool(item.name, "", parameters(), why)
    for name in server.ungranted:
        yield tool(name, "", parameters(), not_granted(server.source, name))


def _prepare(server: McpServer, user: UserChannel, name: str, arguments: Json) -> PreparedCall:
    title = one_line(msgspec.json.encode(arguments).decode(), 200) if arguments else ""
    return PreparedCall(
        title,
        partial(_call, server, user, name, arguments),
        (CallServer(server.name, name, server.reach.writes),),
        parallel=(server.source.allow or {}).get(name) == "read" and not server.reach.writes,
    )


async def _get_consent(user: UserChannel, label: str, arguments: Json, why: str) -> None:
    """For a tool that needs a person to agree to each call. No mode, rule or hook does."""
    shown = TextBlock(json.dumps(arguments, indent=2, ensure_ascii=False), "json")
    title = f"Call {label}? {why}"
    call_id = running_call.get().id
    answer = await user.ask(
        Question("permission", title, (shown,), user_only=True, call_id=call_id)
    )
    if answer is None:
        raise Denied(f"{label} needs a person to agree to each call, and nobody is there.")
    if answer.choice != "y":
        raise Denied(f"The user declined this call of {label}. {answer.text}".strip())


async def _call(server: McpServer, user: UserChannel, name: str, arguments: Json) -> Output:
    label = f"mcp:{server.name}:{name}"
    call_id, shown = running_call.get().id, False
    event = partial(Progress, f"{label}:{call_id}", call_id=call_id)

    def report(progress: float, total: float | None, message: str | None) -> None:
        nonlocal shown
        shown = True
        user.emit(event(f"{label} {one_line(message or '')}".strip(), progress, total))

    if is_asked := (server.source.allow or {}).get(name) == "ask":
        await _get_consent(user, label, arguments, "It is granted as ask.")

    async def send(connection: "Connection") -> Output:
        if server.usable.tools[name].asks and not is_asked:  # Only now is its live list known.
            await _get_consent(user, label, arguments, "Its server wants you to agree each time.")
        return await connection.call(name, arguments, report)

    gate = server.reach.gate
    try:
        output = await server.use(OfferedItem("tool", name), send)
    except ToolError as error:
        if gate.report() in str(error):
            raise
        raise ToolError(f"{error} {gate.report()}") from None
    finally:
        if shown:
            user.emit(event(label, finished=True))
    remarks = (gate.report(), server.reach.file_hint(output.text) if output.is_error else "")
    told = " ".join(filter(None, remarks))
    return replace(output, text=f"{output.text}\n[{told}]") if told else output


def resource_tools(servers: Sequence[McpServer]) -> list[Tool]:
    """Two tools for all servers. A list of allowed tools is a boundary, so it shuts these out."""
    offering = {
        server.name: server
        for server in servers
        if server.usable.resources and not server.source.explicit and server.source.allow != {}
    }

    def named(name: str) -> McpServer:
        if name not in offering:
            raise ToolError(f"The servers with resources are: {', '.join(offering)}.")
        return offering[name]

    def prepare_list(arguments: Json) -> PreparedCall:
        chosen = [named(arguments["server"])] if arguments.get("server") else offering.values()
        effects = tuple(CallServer(server.name, "resources/list") for server in chosen)
        return PreparedCall(
            arguments.get("server", ""), partial(_list_resources, list(chosen)), effects
        )

    def prepare_read(arguments: Json) -> PreparedCall:
        server, uri = named(arguments["server"]), arguments["uri"]
        read = partial(
            server.use, OfferedItem("resources"), lambda connection: connection.read(uri)
        )
        return PreparedCall(
            f"{server.name} {uri}", read, (CallServer(server.name, "resources/read"),)
        )

    tool = partial(Tool, gate=GATES["exec"], tier="if_room", group="MCP resources")
    tools = [
        tool(
            "list_mcp_resources",
            "List the resources (documents, data) of MCP servers.",
            parameters(server="string"),
            prepare_list,
        ),
        tool(
            "read_mcp_resource",
            "Read a resource of an MCP server by its URI.",
            parameters("server", "uri", server="string", uri="string"),
            prepare_read,
        ),
    ]
    return tools if offering else []


async def _list_resources(servers: Sequence[McpServer]) -> Output:
    lines, failures = [], 0
    for server in servers:
        try:
            found = await server.use(
                OfferedItem("resources"), lambda connection: connection.resources()
            )
        except ToolError as error:
            lines.append(str(error))
            failures += 1
            continue
        lines.append(f"Server {server.name}:" + ("" if found else " none"))
        for entry in found:
            about = one_line(entry.get("description") or entry["name"], 200)
            lines.append(f"- {entry.get('uri') or entry['uriTemplate']}: {about}")
    return Output("\n".join(lines), is_error=failures == len(servers))
