"""HTTP clients that take their proxy and certificates from a session's variables."""

import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ferrule.contracts.errors import FerruleError

if TYPE_CHECKING:
    import ssl

    import httpx2

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_reading = threading.Lock()


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    def variable(kind: str) -> str:
        return env.get(f"{kind}_proxy") or env.get(f"{kind.upper()}_PROXY", "")

    parts = urlsplit(url)
    proxy = variable(parts.scheme) or variable("all")
    if not proxy or parts.hostname in _LOOPBACK:
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(parts.netloc.rpartition("@")[2], {"no": variable("no")}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context(env: Mapping[str, str]) -> "ssl.SSLContext":
    """Trusts the certificates that the variables name, or else those of the system."""
    with _reading:
        return _trusting(env.get("SSL_CERT_FILE") or None, env.get("SSL_CERT_DIR") or None)


def read_certificates_early(env: Mapping[str, str]) -> None:
    """It takes a sixth of a turn's start, and frees the GIL. A fault shows at the real use."""

    def read() -> None:
        with suppress(FerruleError):
            tls_context(env)

    threading.Thread(target=read, daemon=True).start()


@cache
def _trusting(file: str | None, folder: str | None) -> "ssl.SSLContext":
    import ssl

    # Where OpenSSL has the system's file, truststore would only read it again for each connection.
    if not (file or folder or (sys.platform == "linux" and ssl.get_default_verify_paths().cafile)):
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context = ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise FerruleError(f"SSL_CERT_FILE cannot be used: {error}.") from None
    # Python 3.13 turned this on. It refuses many companies' CAs, which browsers and curl accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def web_client(proxy: str | None, env: Mapping[str, str], **options: Any) -> "httpx2.AsyncClient":
    import httpx2

    verify = tls_context(env)
    try:
        own_tls = tls_context(env) if proxy and proxy.startswith("https:") else None
        through = httpx2.Proxy(proxy, ssl_context=own_tls) if proxy else None
        return httpx2.AsyncClient(verify=verify, proxy=through, trust_env=False, **options)
    except (ValueError, ImportError, httpx2.InvalidURL):
        raise FerruleError(
            "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
            "Give it as http://HOST:PORT."
        ) from None
