"""Asking a marketplace, within limits of size and time."""

import asyncio
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx2
import msgspec

from ferrule.config import Config
from ferrule.contracts.errors import Conflict, FerruleError, NotFound
from ferrule.contracts.text import encodable, one_line
from ferrule.system.web import proxy_for, web_client

T = TypeVar("T")

MOST_JSON = 4 << 20
MOST_DOWNLOAD = 48 << 20
_SECONDS = 60
_TRIES = 3
_LONGEST_WAIT = 30

_ESCAPES = (
    r"\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


class MarketplaceHit(msgspec.Struct, frozen=True):
    provider: str
    id: str
    name: str
    description: str = ""
    version: str = ""
    installs: int | None = None


class Withheld(FerruleError):
    """The marketplace has the entry, but does not hand it out."""


def clean(text: str) -> str:
    return re.sub(_ESCAPES, "", encodable(text))


def make_hit(
    provider: str, entry: Any, name: Any, about: Any = "", version: Any = ""
) -> MarketplaceHit:
    entry, name, about, version = (clean(str(it or "")) for it in (entry, name, about, version))
    return MarketplaceHit(
        provider, one_line(entry, 300), one_line(name), one_line(about, 300), version[:40]
    )


class RemoteMarketplace:
    def __init__(self, provider: str, config: Config) -> None:
        self.provider = provider
        self._config = config
        self._env = config.env
        setting = f"marketplace_{provider.replace('-', '_')}_url"
        self._base: str = getattr(config.settings, setting).rstrip("/")
        self._variable = f"FERRULE_{setting.upper()}"

    def of(self, provider: str) -> "RemoteMarketplace":
        return RemoteMarketplace(provider, self._config)

    async def json(self, path: str, kind: type[T], /, **query: object) -> T:
        return self.decode(await self.get(path, MOST_JSON, **query), kind)

    def decode(self, body: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise FerruleError(f"{self.provider} sent an unexpected reply: {error}.") from None

    async def get(self, path: str, limit: int, /, **query: object) -> bytes:
        params = {name: encodable(str(value)) for name, value in query.items() if value}
        for tries in range(1, _TRIES + 1):
            response, body = await self._once(path, params, limit)
            wait = _retry_after(response.headers.get("Retry-After"), default=tries)
            if response.status_code not in (429, 503) or tries == _TRIES or wait > _LONGEST_WAIT:
                break
            await asyncio.sleep(wait)
        if response.is_success:
            return body
        said = one_line(clean(body[:2_000].decode(errors="replace")), 300)
        again = f" Try again in {wait:,.0f} s." if response.status_code == 429 else ""
        kinds = {404: NotFound, 409: Conflict, 401: Withheld, 403: Withheld}
        fault = kinds.get(response.status_code, FerruleError)
        raise fault(f"{self.provider} answered {response.status_code}: {said}{again}")

    async def _once(
        self, path: str, params: dict[str, str], limit: int
    ) -> tuple[httpx2.Response, bytes]:
        # Without compression, the limit on the body is also one on memory.
        headers, body = {"Accept-Encoding": "identity"}, bytearray()
        proxy = proxy_for(self._base, self._env)
        try:
            async with (
                asyncio.timeout(_SECONDS),
                web_client(proxy, self._env, follow_redirects=True, timeout=20) as client,
                client.stream("GET", self._base + path, params=params, headers=headers) as response,
            ):
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > limit:
                        raise FerruleError(
                            f"{self.provider} sent a reply above the limit of {limit >> 20} MiB."
                        )
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            raise FerruleError(
                f"{self.provider} cannot be reached at {self._base} "
                f"({str(error) or 'it took too long'}). Check the network, or {self._variable}."
            ) from None
        return response, bytes(body)


def _retry_after(header: str | None, default: float) -> float:
    try:
        if header and header.strip().isdecimal():
            return float(header)
        return max(parsedate_to_datetime(header or "").timestamp() - time.time(), 0)
    except ValueError:
        return default
