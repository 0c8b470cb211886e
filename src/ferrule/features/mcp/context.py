"""What a server's keeper needs from the session or command around it."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from msgspec import Struct

from ferrule.config import Config
from ferrule.config.trust import Trust
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.events import Choice, Event, Level, Question
from ferrule.contracts.operations import Answer
from ferrule.system.browser import open_browser
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Spawner


class UserChannel(Protocol):
    """The part of a `SessionContext` that faces the user."""

    def emit(self, event: Event) -> None: ...

    def notify(self, text: str, level: Level = "warning") -> None: ...

    async def ask(self, question: Question) -> Answer | None: ...


class ServerContext(Struct, frozen=True):
    user: UserChannel
    config: Config
    trust: Trust
    spawner: Spawner
    redactor: Redactor
    send_to_login: Callable[[str, str], Awaitable[bool]] | None = None
    """Takes a server's name and a page's address. False if the user will not go."""


async def ask_to_log_in(user: UserChannel, name: str, url: str) -> bool:
    choices = (Choice("y", "Open the browser"), Choice("n", "Not now"))
    title = f"MCP server {name} needs a login."
    answer = await user.ask(Question("approval", title, (TextBlock(url),), choices, user_only=True))
    if agreed := answer is not None and answer.choice == "y":
        open_browser(url)
    return agreed
