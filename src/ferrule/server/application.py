"""Puts the routes, the OpenAPI document and the web UI's files behind the guard."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cache, partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ferrule.contracts.errors import FerruleError
from ferrule.server.address import ListenAddress
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Endpoint
from ferrule.server.guard import Guard
from ferrule.server.openapi import document
from ferrule.server.routes import ENDPOINTS, gateway
from ferrule.server.sockets import events_socket
from ferrule.server.wire import failure, failure_of, read_body, read_query, reply, status_of

_WEB = Path(__file__).with_name("web")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

Handler = Callable[[Request], Awaitable[Response]]


def application(daemon: Daemon, address: ListenAddress) -> ASGIApp:
    by_path: dict[str, dict[str, Endpoint]] = {}
    for endpoint in ENDPOINTS:
        by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    describe = cache(lambda: document(ENDPOINTS))

    async def openapi(_: Request) -> Response:
        return reply(describe())

    speak_mcp = _safely(daemon, partial(gateway.speak_mcp, daemon))
    assets = [path for path in _WEB.rglob("*") if path.suffix in _MEDIA_TYPES]
    app = Starlette(
        routes=[
            *(
                Route(path, _safely(daemon, partial(_api, daemon, them)), methods=list(them))
                for path, them in by_path.items()
            ),
            events_socket(daemon),
            Route(gateway.PATH, speak_mcp, methods=["GET", "POST", "DELETE"]),
            *(Route(f"/web/{path.relative_to(_WEB)}", _asset(path)) for path in assets),
            Route("/", _asset(_WEB / "index.html")),
            Route("/openapi.json", openapi),
        ],
        exception_handlers={HTTPException: _no_route},
    )
    app.router.redirect_slashes = False
    return Guard(app, address)


async def _api(daemon: Daemon, by_method: Mapping[str, Endpoint], request: Request) -> Response:
    endpoint = by_method["GET" if request.method == "HEAD" else request.method]
    answer = await endpoint.handle(daemon, *await _arguments(endpoint, request))
    return answer if isinstance(answer, Response) else reply(answer)


def _safely(daemon: Daemon, handler: Handler) -> Handler:
    """Turns each failure into an answer."""

    async def handle(request: Request) -> Response:
        try:
            return await handler(request)
        except (FerruleError, OSError, ClientDisconnect) as error:
            return reply(failure_of(error), status_of(error))
        except HTTPException as error:
            return failure(error.status_code, error.detail)
        except Exception as error:
            return failure(500, daemon.report_bug(error))

    return handle


async def _arguments(endpoint: Endpoint, request: Request) -> list[object]:
    arguments = list(request.path_params.values())
    if endpoint.body:
        arguments.append(await read_body(request, endpoint.body))
    if endpoint.query:
        arguments.append(read_query(request, endpoint.query))
    if endpoint.header:
        arguments.append(request.headers.get(endpoint.header, ""))
    return arguments


def _asset(path: Path) -> Handler:
    async def handle(_: Request) -> Response:
        return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix])

    return handle


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    text = f"There is no route {request.method} {request.scope['path']}. /openapi.json lists them."
    return failure(error.status_code, text, error.headers)
