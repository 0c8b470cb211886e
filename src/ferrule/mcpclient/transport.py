"""What a connection needs of the way to its server."""

from typing import Protocol

from ferrule.contracts.messages import Json
from ferrule.mcpclient.peer import Disconnected, Peer, RpcError


class Transport(Protocol):
    async def open(self, peer: Peer) -> None:
        """From now on the peer gets what arrives, and is closed when no more can."""

    def send(self, message: Json) -> None: ...

    async def aclose(self) -> None: ...


class HttpRefusal(RpcError):
    """A request got an HTTP error, with or without a JSON-RPC error in its body."""

    def __init__(self, url: str, status: int, said: RpcError) -> None:
        super().__init__(said.code, said.message, said.data)
        self.url, self.status = url, status

    def __str__(self) -> str:
        said = f" ({super().__str__().rstrip('.')})" if self.message else ""
        hint = " Check the key in its headers." if self.status in (401, 403) else ""
        return f"{self.url} answered HTTP {self.status}{said}.{hint}"


class SessionForgotten(Disconnected):
    """The server no longer knows our session, and has refused a request unread."""

    def __init__(self) -> None:
        super().__init__("it has forgotten this session.")
