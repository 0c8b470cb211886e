"""What the user of a connection hears from it: its errors, warnings and questions."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

from msgspec import Struct

from ferrule.contracts.errors import ToolError
from ferrule.contracts.events import Question
from ferrule.contracts.operations import Answer


class ServerError(ToolError):
    """A server cannot be used, or failed a request. The text names it, and the cause."""


class SessionLost(ServerError):
    """The server refused the request unread, so it may be sent again after a fresh listing."""


def _ignore(*_: object) -> None:
    return None


async def _nobody(_: Question) -> Answer | None:
    return None


class Listener(Struct, frozen=True, kw_only=True):
    """Who hears from a connection."""

    warn: Callable[[str], None] = _ignore
    ask: Callable[[Question], Awaitable[Answer | None]] = _nobody
    changed: Callable[[], None] = _ignore
    """The server's lists have changed, or the connection has ended."""
    open_url: Callable[[str], Awaitable[bool]] | None = None
    """Sends the user to a login page, unless they decline. Without it, there is no login."""
    keys: Callable[[Sequence[str]], Awaitable[Mapping[str, str]]] | None = None
    """Gives what it may of the variables that the entry names and that are not set."""
    hide: Callable[[str], None] = _ignore
    """Gets each secret that the server is given by a file or a command."""
