"""What the stored events add up to, apart from the conversation. A rewind leaves it alone."""

from collections.abc import Iterable
from typing import Any

from ferrule.contracts import events as ev
from ferrule.contracts.agent import AgentSpec
from ferrule.contracts.messages import Usage


class SessionTotals:
    def __init__(self) -> None:
        self.opened: list[ev.Opened] = []
        self.usage = Usage()
        self.spent: list[ev.Spent] = []
        self.turns = 0
        self.title = ""
        self.configured: dict[str, Any] = {}
        """The fields of `AgentSpec` that the session was told."""
        self.waiting: dict[str, ev.Queued] = {}

    def forget(self, names: Iterable[str]) -> None:
        """For this run, in which flags have been given for these settings."""
        for name in names:
            self.configured.pop(name, None)

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.Opened():
                self.opened.append(event)
            case ev.Replied():
                self.apply(ev.Spent(event.usage, event.message.model))
            case ev.Spent() if event.usage != Usage():
                self.usage += event.usage
                self.spent.append(event)
            case ev.TurnStarted():
                self.turns += 1
            case ev.Configured():
                told = {name: getattr(event, name, None) for name in AgentSpec.__struct_fields__}
                self.configured |= {name: it for name, it in told.items() if it is not None}
            case ev.Renamed():
                self.title = event.title
            case ev.Queued():
                self.waiting[event.prompt_id] = event
            case ev.Prompted(prompt_id=prompt_id) | ev.Withdrawn(prompt_id=prompt_id):
                self.waiting.pop(prompt_id, None)
