"""Gives an idle model `HEARTBEAT.md` now and then. Front ends show nothing of such a turn."""

from collections.abc import Callable

from ferrule.config.places import Places
from ferrule.config.trust import Trust
from ferrule.contracts.advice import Fix
from ferrule.contracts.events import Notice, TurnEnded
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.operations import Prompt

QUIET = "HEARTBEAT_OK"


class Heartbeat:
    def __init__(
        self,
        session: SessionContext,
        places: Places,
        trust: Trust,
        clock: Callable[[], float],
        every: float,
    ) -> None:
        self._session = session
        self._places = places
        self._trust = trust
        self._clock = clock
        self._every = every
        self._last = clock()

    async def tick(self) -> None:
        now = self._clock()
        if not self._session.idle or self._last <= now < self._last + self._every:
            return
        self._last = now
        item, text = self._trust.file(self._places.project_file("HEARTBEAT.md")) or (None, "")
        if item is None or not text.strip():
            return
        if self._trust.state(item) != "trusted":
            self._session.notify(f"{item.name} is held. Review it with {Fix('trust')}.")
            return
        asked = f"{text.strip()}\n\nIf there is nothing to report, answer only {QUIET}."
        async for event in self._session.run(Prompt(asked, "heartbeat", ref="heartbeat")):
            if isinstance(event, TurnEnded) and event.ref == "heartbeat":
                await self._report(event)

    async def _report(self, end: TurnEnded) -> None:
        if end.error:
            self._session.notify(f"The heartbeat failed: {end.error}")
        elif end.text.strip("*`. \n") not in ("", QUIET):
            self._session.emit(Notice(f"Heartbeat: {end.text}"))
            await self._session.signal("attention", end.text)
