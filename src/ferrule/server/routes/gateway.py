"""Each project's gateway, over Streamable HTTP. All of its clients share its servers."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from ferrule.contracts.messages import Json
from ferrule.gateway.http import SESSION_HEADER
from ferrule.gateway.tools import Listing
from ferrule.server.daemon import Daemon
from ferrule.server.wire import EventStream, frame, read_body, read_query, reply

PATH = "/api/projects/{id}/mcp"


class Options(Struct, frozen=True):
    list: Listing | None = None


async def speak_mcp(daemon: Daemon, request: Request) -> Response:
    """MCP describes this route, so the OpenAPI document leaves it out."""
    gateway, headers = daemon.gateway(request.path_params["id"]), request.headers
    if request.method == "POST":
        listing = read_query(request, Options).list
        answer = await gateway.post(await read_body(request, Json), headers, listing)
    else:
        answer = (gateway.delete if request.method == "DELETE" else gateway.get)(headers)
    response: Response
    if answer.stream:
        response = EventStream(_frames(answer.stream))
    elif answer.message:
        response = reply(answer.message, answer.status)
    else:
        response = Response(status_code=answer.status)
    if answer.session_id:
        response.headers[SESSION_HEADER] = answer.session_id
    return response


async def _frames(messages: AsyncGenerator[Json, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(messages):
        async for message in messages:
            yield frame(message)
