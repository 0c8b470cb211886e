"""HTTP and HTTPS through a proxy."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import httpx2

from ferrule.providers.http.transport import CONNECT_SECONDS, Dropped, Response, Unreachable
from ferrule.system.web import web_client


class HttpxTransport:
    def __init__(self, proxy: str, env: Mapping[str, str]) -> None:
        self._client = web_client(proxy, env)

    @asynccontextmanager
    async def request(
        self, url: str, headers: Mapping[str, str], body: bytes | None, idle: float
    ) -> AsyncIterator[Response]:
        method = "GET" if body is None else "POST"
        timeout = httpx2.Timeout(idle, connect=CONNECT_SECONDS)
        try:
            async with self._client.stream(
                method, url, headers=headers, content=body, timeout=timeout
            ) as answer:
                yield Response(answer.status_code, answer.headers, answer.aiter_bytes())
        except httpx2.ConnectTimeout:
            raise Unreachable(f"no answer in {CONNECT_SECONDS} s") from None
        except (httpx2.ConnectError, httpx2.ProxyError, httpx2.InvalidURL) as error:
            raise Unreachable(str(error) or "connection refused") from None
        except httpx2.TimeoutException:
            raise Dropped(f"nothing came for {idle:g} s") from None
        except httpx2.RequestError:
            raise Dropped("the connection closed before the reply was whole") from None

    async def aclose(self) -> None:
        await self._client.aclose()
