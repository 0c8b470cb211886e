"""Wire formats. Each is a module that builds a body and reads the events of a reply."""

from importlib import import_module
from typing import Protocol, cast

from ferrule.contracts.messages import Json
from ferrule.contracts.models import Request
from ferrule.providers.formats.partial import PartialReply
from ferrule.providers.target import ModelTarget


class Wire(Protocol):
    PATH: str

    def body(self, target: ModelTarget, request: Request) -> Json:
        """Takes a request whose history is already adapted."""

    def read(self, event: Json, draft: PartialReply) -> None: ...


def wire_of(target: ModelTarget) -> Wire:
    return cast(Wire, import_module(f"{__name__}.{target.service.wire}"))
