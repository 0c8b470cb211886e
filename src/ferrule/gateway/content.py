"""The servers' prompts and resources, each fetched by a call that rules and hooks see."""

import asyncio
import re
from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.contracts.messages import Json
from ferrule.contracts.tools import Output, PreparedCall
from ferrule.features.mcp.prompts import prompt_tool
from ferrule.features.mcp.server import McpServer
from ferrule.features.mcp.tools import resource_tools
from ferrule.gateway.gateway import Gateway, Requester
from ferrule.gateway.offer import Offer
from ferrule.gateway.results import other_result
from ferrule.gateway.skills import SCHEME
from ferrule.mcpclient import OfferedItem, protocol
from ferrule.mcpclient.peer import RpcError

LISTING_SECONDS = 5
"""A server that takes longer is left out of a list of resources, so that it holds up no other."""

_QUALIFIED = r"ferrule:([^/]+)/(.*)"
"""A URI that an earlier server has too."""


def listed_prompts(offer: Offer) -> list[Json]:
    return [
        {"name": name, "description": it.description, "arguments": list(it.arguments)}
        for name, (_, it) in offer.prompts.items()
    ]


async def get_prompt(gateway: Gateway, name: str, arguments: Json, requester: Requester) -> Json:
    if (found := (await gateway.offer()).find_prompt(name)) is None:
        raise RpcError(protocol.INVALID_PARAMS, f"There is no approved prompt {name[:100]!r}.")
    tool = replace(prompt_tool(*found), group=found[0].name)
    output = await gateway.call(tool, arguments, requester)
    return other_result(output, "messages", gateway.project.redactor)


def with_resources(offer: Offer) -> list[McpServer]:
    return [server for server in offer.servers if resource_tools([server])]


async def listed_resources(gateway: Gateway, key: str) -> list[Json]:
    """`key` is `uri` for resources, and `uriTemplate` for their templates."""
    listed: dict[str, Json] = {}
    for server, entry in await _entries(gateway, with_resources(await gateway.offer())):
        if uri := entry.get(key):
            uri = f"ferrule:{server.name}/{uri}" if uri in listed else uri
            listed[uri] = entry | {key: uri}
    return list(listed.values())


async def read_resource(gateway: Gateway, uri: str, requester: Requester) -> Json:
    servers, own = with_resources(await gateway.offer()), uri
    if qualified := re.fullmatch(_QUALIFIED, uri):
        servers, own = [it for it in servers if it.name == qualified[1]], qualified[2]
    if len(servers) > 1 or uri.startswith(SCHEME):
        servers = _holders(await _entries(gateway, servers), uri)
    try:
        if not servers:
            raise RpcError(protocol.INVALID_PARAMS, f"There is no resource at {uri[:300]}")
        _, tool = resource_tools(servers[:1])
        arguments = {"server": servers[0].name, "uri": own}
        output = await gateway.call(replace(tool, group=servers[0].name), arguments, requester)
        return other_result(output, "contents", gateway.project.redactor)
    except RpcError as error:
        raise RpcError(error.code, error.message, {"uri": uri}) from None


def _holders(entries: Sequence[tuple[McpServer, Json]], uri: str) -> list[McpServer]:
    """Those that list it, else those with a template that starts like it, else with its scheme."""
    starts = [(it, (e.get("uri") or e["uriTemplate"]).partition("{")[0]) for it, e in entries]
    return (
        [it for it, entry in entries if entry.get("uri") == uri]
        or [it for it, start in starts if start and uri.startswith(start)]
        or [it for it, start in starts if start.partition(":")[0] == uri.partition(":")[0]]
    )


async def _entries(gateway: Gateway, servers: Sequence[McpServer]) -> list[tuple[McpServer, Json]]:
    """Clients ask for these lists by themselves, so nobody is asked about them."""

    async def of(server: McpServer) -> list[Json]:
        async def run() -> Output:
            found = await server.use(OfferedItem("resources"), lambda it: it.resources())
            return Output("", data=found)

        def prepare(arguments: Json) -> PreparedCall:
            return replace(usual.prepare(arguments), run=run)

        usual, _ = resource_tools([server])
        tool = replace(usual, prepare=prepare, group=server.name)
        try:
            async with asyncio.timeout(LISTING_SECONDS):
                output = await gateway.call(tool, {"server": server.name}, Requester())
        except TimeoutError:
            output = Output(f"It took over {LISTING_SECONDS} s.", is_error=True)
        if output.is_error:
            gateway.project.warn(f"The resources of {server.name} are left out. {output.text}")
        return output.data or []

    lists = await asyncio.gather(*map(of, servers))
    return [(server, it) for server, found in zip(servers, lists, strict=True) for it in found]
