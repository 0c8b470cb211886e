"""`--fallback-model`: another model finishes a turn that the session's own cannot."""

from collections.abc import Awaitable, Callable

from ferrule.contracts.errors import ModelError, Unavailable
from ferrule.contracts.events import Notice, StreamReset
from ferrule.contracts.extension import Extension
from ferrule.contracts.models import Provider
from ferrule.core.context import LiveContext


class Fallback(Extension):
    def __init__(self, session: LiveContext, open_model: Callable[[], Awaitable[Provider]]) -> None:
        self._session = session
        self._open_model = open_model

    async def on_unavailable(self, error: Unavailable) -> bool:
        session, agent = self._session, self._session.agent
        if agent.stand_in:
            return False
        try:
            provider = await self._open_model()
        except ModelError as fault:
            session.emit(Notice(f"The fallback model cannot be used. {fault}", "warning"))
            return False
        if provider.info.name == agent.model.name:
            return False
        text = f"{error} The fallback model, {provider.info.name}, takes over for this turn."
        session.emit(StreamReset())
        session.emit(Notice(text, "warning"))
        agent.stand_in = provider
        return True
