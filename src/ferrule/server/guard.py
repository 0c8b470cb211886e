"""What a request must pass before any route sees it, and the headers of every response."""

import asyncio
import hmac
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ferrule.server.address import LOOPBACK, ListenAddress
from ferrule.server.wire import BODY_LIMIT, TOO_LARGE, failure

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LINGER_SECONDS = 2


class Guard:
    def __init__(self, app: ASGIApp, address: ListenAddress) -> None:
        self._app = app
        self._token = address.token.encode()
        self._hosts = (f"{LOOPBACK}:{address.port}", f"localhost:{address.port}")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope, Headers(scope=scope))
        if refusal is None:
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await _refuse(refusal, receive, send_with_headers)

    def _refusal(self, scope: Scope, headers: Headers) -> Response | None:
        # Any site can point a name of its own at 127.0.0.1, but it cannot hide that name.
        host = headers.get("host", "").lower()
        if host not in self._hosts:
            return failure(403, f"Host: must be {' or '.join(self._hosts)}.")
        if headers.get("origin", f"http://{host}") not in (f"http://{it}" for it in self._hosts):
            return failure(403, "Origin: only the daemon's own pages may call it.")
        if scope["path"].startswith("/api") and not self._has_token(scope, headers):
            return failure(
                401,
                "Authorization: must be `Bearer TOKEN`. `ferrule serve --url` prints the token.",
                {"WWW-Authenticate": "Bearer"},
            )
        if int(headers.get("content-length", 0)) > BODY_LIMIT:
            return failure(413, TOO_LARGE)
        return None

    def _has_token(self, scope: Scope, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # The one header that a page can give a WebSocket is its list of subprotocols.
        offered = [token] if scheme.lower() == "bearer" else scope.get("subprotocols", ())
        return any(hmac.compare_digest(it.encode(), self._token) for it in offered)


async def _refuse(response: Response, receive: Receive, send: Send) -> None:
    """Answers at once, then lets the client finish sending, or it would see only a reset."""
    start = {"status": response.status_code, "headers": response.raw_headers}
    await send({"type": "http.response.start", **start})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER_SECONDS):
            while (await receive()).get("more_body"):
                pass
    await send({"type": "http.response.body"})
