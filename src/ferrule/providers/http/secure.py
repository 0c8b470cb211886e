"""HTTP through TLS or a proxy."""

import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import httpx2

from ferrule.contracts.errors import ModelSetupError
from ferrule.providers.http.transport import CONNECT_SECONDS, Dropped, Response, Unreachable


class Secure:
    def __init__(self, proxy: str | None, env: Mapping[str, str]) -> None:
        file, folder = env.get("SSL_CERT_FILE") or None, env.get("SSL_CERT_DIR") or None
        try:
            verify = not (file or folder) or ssl.create_default_context(cafile=file, capath=folder)
        except OSError as error:
            raise ModelSetupError(f"SSL_CERT_FILE cannot be used: {error}.") from None
        try:
            self._client = httpx2.AsyncClient(verify=verify, proxy=proxy, trust_env=False)
        except (ValueError, ImportError, httpx2.InvalidURL):
            raise ModelSetupError(
                "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
                "Give it as http://HOST:PORT."
            ) from None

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
