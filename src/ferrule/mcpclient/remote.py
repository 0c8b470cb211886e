"""HTTP requests to one remote server: with its headers and its login, and within the limits."""

import asyncio
import codecs
import importlib
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import httpx2
import msgspec

from ferrule.config import Config
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.mcpclient.deadlines import Deadlines
from ferrule.mcpclient.entry import ServerEntry
from ferrule.mcpclient.limits import MAX_MESSAGE_BYTES, MessageTooLarge, Trimmer
from ferrule.mcpclient.listener import Listener
from ferrule.mcpclient.paths import tokens_path
from ferrule.mcpclient.peer import Disconnected
from ferrule.system.web import proxy_for, web_client

if TYPE_CHECKING:
    from ferrule.mcpclient.oauth import Login

MAX_REDIRECTS = 5

_TIMEOUT = httpx2.Timeout(30, read=None)
"""Requests have their own deadlines, and a stream of notices may be quiet for hours."""


class HttpLink:
    def __init__(
        self,
        name: str,
        entry: ServerEntry,
        config: Config,
        listener: Listener,
        deadlines: Deadlines,
    ) -> None:
        self.url = entry.url
        self._headers = {key: value.strip() for key, value in entry.headers.items()}
        for key, value in self._headers.items():
            if not (key + value).isascii() or not (key + value).isprintable():
                raise FerruleError(f"its header {key!r} holds a line break or is not ASCII.")
        self._name = name
        self._entry = entry
        self._config = config
        self._user = (listener.open_url, deadlines)
        self._may_log_in = "authorization" not in map(str.lower, self._headers)
        self._has_tokens = tokens_path(config.places.state, name).exists()
        self._login: Login | None = None
        self._loading = asyncio.Lock()
        self._client = self._new_client(headers=self._headers)

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: dict[str, str], message: Json | None = None
    ) -> AsyncIterator[httpx2.Response]:
        """The response, with its body still to be read. A network fault is `Disconnected`."""
        try:
            body = None if message is None else msgspec.json.encode(message)
            request = self._client.build_request(method, url, headers=headers, content=body)
            response = await self._follow(request, message)
            try:
                if int(response.headers.get("content-length", 0)) > MAX_MESSAGE_BYTES:
                    raise MessageTooLarge
                yield response
            finally:
                await response.aclose()
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = one_line(str(error), 300).rstrip(".") or type(error).__name__
            raise Disconnected(f"{self.url} cannot be reached ({cause}).") from None

    async def log_in(self) -> bool:
        """For a server that lists its tools to anybody. False if it has no login at all."""
        return self._may_log_in and await (await self._load_login()).ensure_token()

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _follow(self, request: httpx2.Request, message: Json | None) -> httpx2.Response:
        """Follows redirects within the server's origin. Any other would get its keys."""
        for _ in range(MAX_REDIRECTS):
            response = await self._send(request, message)
            if (following := response.next_request) is None:
                return response
            await response.aclose()
            if following.method != request.method or not same_origin(request.url, following.url):
                where = following.url.copy_with(userinfo=b"", query=None, fragment=None)
                raise FerruleError(f"it redirects to {where}. If that is right, use it as its url.")
            request = following
        raise FerruleError(f"it redirects more than {MAX_REDIRECTS} times.")

    async def _send(self, request: httpx2.Request, message: Json | None) -> httpx2.Response:
        if not (self._may_log_in and (self._login or self._has_tokens)):
            response = await self._client.send(request, stream=True)
            if not (self._may_log_in and response.status_code in (401, 403)):
                return response
            await response.aclose()
        return await (await self._load_login()).send(self._client, request, message)

    async def _load_login(self) -> "Login":
        """It takes a second to import, so it waits until there is a token or a need for one."""
        async with self._loading:
            if self._login is None:
                oauth = await asyncio.to_thread(importlib.import_module, "ferrule.mcpclient.oauth")
                self._login = await oauth.Login.create(
                    self._name, self._entry, self._config, self._user, self._new_client
                )
        return self._login

    def _new_client(self, **options: Any) -> httpx2.AsyncClient:
        env, hooks = self._config.env, {"response": [_bound]}
        proxy = proxy_for(self.url, env)
        return web_client(proxy, env, timeout=_TIMEOUT, event_hooks=hooks, **options)


def same_origin(old: httpx2.URL, new: httpx2.URL) -> bool:
    """A move from http to https on the usual ports counts too."""
    is_upgrade = (old.scheme, new.scheme, new.port) == ("http", "https", None)
    same_place = (old.host, old.port) == (new.host, new.port)
    same_user = new.userinfo in (b"", old.userinfo)
    return same_place and same_user and (old.scheme == new.scheme or is_upgrade)


async def _bound(response: httpx2.Response) -> None:
    response.stream = _Trimmed(response)
    response.headers.pop("content-encoding", None)


class _Trimmed(httpx2.AsyncByteStream):
    """A reply's body within the limits, which hold for what it decompresses to."""

    def __init__(self, response: httpx2.Response) -> None:
        self._body = httpx2.Response(
            response.status_code,
            headers=response.headers.copy(),
            stream=response.stream,
            request=response.request,
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        events = "text/event-stream" in self._body.headers.get("content-type", "").lower()
        trimmer = Trimmer(b"\n\n", b"\n\r\n", b"\r\r") if events else Trimmer()
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        async for data in self._body.aiter_bytes():
            kept = trimmer.feed(data)
            yield _narrow(decode(kept)).encode() if events else kept

    async def aclose(self) -> None:
        await self._body.aclose()


def _narrow(text: str) -> str:
    """Escapes emoji as JSON does. One would quadruple each copy of its event."""
    return re.sub("[\U00010000-\U0010ffff]+", lambda it: json.dumps(it[0])[1:-1], text)
