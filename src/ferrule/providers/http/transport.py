"""What the two ways of reaching a server have in common."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from msgspec import Struct

CONNECT_SECONDS = 10


class Unreachable(Exception):
    """No connection could be made. The text says why."""


class Dropped(Exception):
    """The connection broke or fell silent. The text says how."""


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    """With names in lower case."""
    chunks: AsyncIterator[bytes]


class Transport(Protocol):
    def request(
        self, url: str, headers: Mapping[str, str], body: bytes | None, idle: float
    ) -> AbstractAsyncContextManager[Response]:
        """A POST if there is a body, else a GET. `idle` is the longest silence, in seconds."""

    async def aclose(self) -> None: ...
