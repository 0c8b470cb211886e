"""Streamable HTTP, and the older SSE transport."""

import codecs
import json
import re
import shlex
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    OAuthError,
    PreRegistrationRequiredError,
    UserAuth,
)
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from ferrule.config import Config
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import one_line
from ferrule.mcpclient.entry import ServerEntry
from ferrule.mcpclient.limits import MAX_MESSAGE_BYTES, MessageTooLarge, Trimmer
from ferrule.mcpclient.oauth import Login, authorizer
from ferrule.system.web import proxy_for, web_client

_TIMEOUT = httpx2.Timeout(30, read=None)
"""Requests have their own deadlines, and a stream of notices may be quiet for hours."""


class HttpLink:
    """The HTTP side of one connection."""

    def __init__(
        self,
        name: str,
        written: ServerEntry,
        config: Config,
        login: Login,
        ended: Callable[[str], None],
    ) -> None:
        """`ended` hears of a reply that is too large, which the SDK would take for a lost one."""
        self._ended = ended
        self.status = 0
        """Of the last reply to a POST. The SDK's errors leave it out."""
        self._name = name
        self._url = written.url
        self._config = config
        self._login = login
        self._auth: UserAuth | None = None

    @property
    def was_refused(self) -> bool:
        """In the way that a server with only the older transport refuses a POST."""
        return self.status in (400, 404, 405)

    @asynccontextmanager
    async def transport(self, entry: ServerEntry, *, sse: bool) -> AsyncIterator[Any]:
        headers = {key: value.strip() for key, value in entry.headers.items()}
        for key, value in headers.items():
            if not (key + value).isascii() or not (key + value).isprintable():
                raise FerruleError(f"its header {key!r} holds a line break or is not ASCII.")
        new_client = partial(_client, entry.url, self._config.env)
        if "authorization" not in map(str.lower, headers):
            self._auth = await authorizer(self._name, entry, self._config, self._login, new_client)
        hooks = {"response": [self._note]}
        client = new_client(headers=headers, auth=self._auth, event_hooks=hooks)
        if sse:
            async with sse_client(
                entry.url,
                httpx_client_factory=lambda *_, **__: client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
            ) as streams:
                yield streams
        else:
            transport = streamable_http_client(
                entry.url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES
            )
            async with client, transport as streams:
                yield streams

    async def log_in(self) -> bool:
        """For a server that lists its tools to anybody. False if it has no login at all."""
        if self._auth is None:
            return False
        if (await self._auth.status()).state != "authorized":
            try:
                await self._auth.discover()
            except OAuthError:
                return False
            await self._auth.authorize()
        return True

    def explain(self, error: BaseException) -> str:
        """The cause of a failure that is particular to HTTP, or nothing."""
        status, text = self.status, one_line(str(error), 300).rstrip(".")
        if isinstance(error, AuthorizationRequiredError):
            if error.reason == "insufficient_scope":
                return (
                    "it needs a login with more scopes. Make this call in an interactive session."
                )
            return f"it needs a login. Run `ferrule mcp login {shlex.quote(self._name)}`."
        if isinstance(error, PreRegistrationRequiredError):
            return 'it needs a registered client. Add "oauth": {"clientId": "..."} to its entry.'
        if isinstance(error, OAuthError):
            return f"the login failed: {text}."
        if isinstance(error, httpx2.HTTPStatusError):
            status = error.response.status_code
        elif isinstance(error, httpx2.HTTPError | httpx2.InvalidURL):
            return f"{self._url} cannot be reached ({text or type(error).__name__})."
        elif not isinstance(error, MCPError) or status < 400:
            return ""
        said = f" ({text})" if isinstance(error, MCPError) else ""
        hint = " Check the key in its headers." if status in (401, 403) else ""
        return f"{self._url} answered HTTP {status}{said}.{hint}"

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.status = response.status_code
        if int(response.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
            raise MessageTooLarge
        response.stream = _Trimmed(response, self._ended)
        response.headers.pop("content-encoding", None)


class _Trimmed(httpx2.AsyncByteStream):
    """A reply's body within the limits, which hold for what it decompresses to."""

    def __init__(self, response: httpx2.Response, ended: Callable[[str], None]) -> None:
        self._body = httpx2.Response(
            response.status_code,
            headers=response.headers.copy(),
            stream=response.stream,
            request=response.request,
        )
        self._ended = ended

    async def __aiter__(self) -> AsyncIterator[bytes]:
        events = "text/event-stream" in self._body.headers.get("content-type", "").lower()
        trimmer = Trimmer(b"\n\n", b"\n\r\n", b"\r\r") if events else Trimmer()
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        try:
            async for data in self._body.aiter_bytes():
                kept = trimmer.feed(data)
                yield _narrow(decode(kept)).encode() if events else kept
        except MessageTooLarge as error:
            self._ended(str(error))
            raise

    async def aclose(self) -> None:
        await self._body.aclose()


def _narrow(text: str) -> str:
    """Escapes emoji as JSON does. One would quadruple each copy that the SDK makes of its event."""
    return re.sub("[\U00010000-\U0010ffff]+", lambda it: json.dumps(it[0])[1:-1], text)


def _client(url: str, env: Mapping[str, str], **options: Any) -> httpx2.AsyncClient:
    return web_client(proxy_for(url, env), env, timeout=_TIMEOUT, **options)
