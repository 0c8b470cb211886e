"""Gets a page within limits, following redirects only to hosts that are allowed."""

import asyncio
import ipaddress
from collections.abc import Awaitable, Callable, Mapping

import httpx2

from ferrule import __version__
from ferrule.contracts.errors import ToolError
from ferrule.contracts.tools import Output
from ferrule.features.fetch.page import page_text
from ferrule.system.web import proxy_for, web_client

MOST_BYTES = 5 << 20
MOST_REDIRECTS = 10
SECONDS = 30

_HEADERS = {
    "User-Agent": f"ferrule/{__version__}",
    "Accept": "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5",
}


def checked(address: str) -> httpx2.URL:
    try:
        url = httpx2.URL(address)
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"{address!r} is not a web address: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError(f"{address!r} is not an http or https address.")
    if "%" in url.host:
        raise ToolError(f"{address!r} is not a web address: its host has illegal characters.")
    if url.userinfo:
        raise ToolError("An address with a user name or password is not fetched.")
    return url


def host_of(url: httpx2.URL) -> str:
    """With its port, if that is not the usual one: on localhost each port is another service."""
    return url.netloc.decode()


async def fetch(
    url: httpx2.URL, env: Mapping[str, str], authorize: Callable[[str], Awaitable[None]]
) -> Output:
    allowed = {host_of(url)}
    for _ in range(MOST_REDIRECTS + 1):
        if host_of(url) not in allowed:
            await authorize(host_of(url))
            allowed.add(host_of(url))
        try:
            async with asyncio.timeout(SECONDS):
                response, body = await _get(url, env)
        except TimeoutError:
            raise ToolError(f"{url} did not finish answering within {SECONDS} s.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise ToolError(f"{url} could not be fetched: {error or repr(error)}") from None
        if not response.has_redirect_location:
            return await asyncio.to_thread(_output, response, body)
        url = checked(str(url.join(response.headers["Location"])))
    raise ToolError(f"Gave up after {MOST_REDIRECTS} redirects, at {url}.")


async def _get(url: httpx2.URL, env: Mapping[str, str]) -> tuple[httpx2.Response, bytes]:
    proxy = proxy_for(str(url), env)
    if not proxy:
        found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None)
        if any(is_link_local(str(entry[4][0])) for entry in found):
            raise ToolError(f"{url.host} is link-local, where clouds serve credentials.")
    body = bytearray()
    async with (
        web_client(proxy, env, timeout=None, headers=_HEADERS) as client,
        client.stream("GET", url) as response,
    ):
        if not response.has_redirect_location:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MOST_BYTES:
                    break
    return response, bytes(body)


def is_link_local(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_link_local


def _output(response: httpx2.Response, body: bytes) -> Output:
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    textual = kind.startswith("text/") or any(
        it in kind for it in ("json", "xml", "yaml", "script")
    )
    if not textual and (b"\0" in body[:8_000] or kind.endswith("/pdf")):
        raise ToolError(f"{response.url} is {kind or 'binary'}, not text. Download it by shell.")
    text = body[:MOST_BYTES].decode(response.encoding or "utf-8", "replace").lstrip("\ufeff")
    if "html" in kind:
        text = page_text(text, str(response.url))
    if len(body) > MOST_BYTES:
        text += f"\n[Cut off: fetch_url reads {MOST_BYTES >> 20} MiB of a page.]"
    if response.is_error:
        return Output(f"HTTP {response.status_code} from {response.url}\n{text[:2_000]}", True)
    return Output(text or "(The page has no text. It may need JavaScript.)")
