"""A server's approved tools and its resources, as the session's tools."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from ferrule.contracts.effects import CallServer
from ferrule.contracts.errors import ToolError
from ferrule.contracts.events import Progress
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters, running_call
from ferrule.features.mcp.context import UserChannel
from ferrule.features.mcp.server import McpServer
from ferrule.mcpclient import GATES, OfferedItem, wire_name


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
        yield tool(name, definition.description, definition.schema)
    why = f"it is new or has changed, and is not approved. Run `{server.approve_command}`."
    for item in server.held.items:
        if item.kind == "tool":
            yield tool(item.name, "", parameters(), why)
    why = f"it is not granted. Run `ferrule capability assign {server.name} --allow-tools ...`."
    for name in server.held.ungranted:
        yield tool(name, "", parameters(), why)


def _prepare(server: McpServer, user: UserChannel, name: str, arguments: Json) -> PreparedCall:
    title = one_line(msgspec.json.encode(arguments).decode(), 200) if arguments else ""
    return PreparedCall(
        title,
        partial(call_tool, server, user, name, arguments),
        (CallServer(server.name, name),),
        parallel=(server.source.allow or {}).get(name) == "read",
    )


async def call_tool(server: McpServer, user: UserChannel, name: str, arguments: Json) -> Output:
    label = f"mcp:{server.name}:{name}"
    call_id, shown = running_call.get().id, False
    event = partial(Progress, f"{label}:{call_id}", call_id=call_id)

    def report(progress: float, total: float | None, message: str | None) -> None:
        nonlocal shown
        shown = True
        user.emit(event(f"{label} {one_line(message or '')}".strip(), progress, total))

    try:
        return await server.use(
            OfferedItem("tool", name), lambda it: it.call(name, arguments, report)
        )
    finally:
        if shown:
            user.emit(event(label, finished=True))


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
