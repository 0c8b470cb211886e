"""Takes the model's place in each step of a turn, if the model is one to be guided."""

from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from ferrule.contracts.events import TurnEnded
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.models import Provider, Request, StreamEvent
from ferrule.contracts.operations import Prompt
from ferrule.contracts.recording import Recorder
from ferrule.policy import Policy

if TYPE_CHECKING:
    from ferrule.features.guided.stage import GuidedStage


class Guided(Extension):
    def __init__(self, session: SessionContext, policy: Policy, recorder: Recorder) -> None:
        self._recorder = recorder
        self._session = session
        self._policy = policy
        self._stage: GuidedStage | None = None

    async def on_input(self, prompt: Prompt) -> None:
        self._stop()

    def lead(
        self, request: Request, provider: Provider
    ) -> AsyncGenerator[StreamEvent, None] | None:
        if self._session.model.tool_mode != "guided":
            return None
        if self._stage is None or self._stage.is_over:
            from ferrule.features.guided.stage import GuidedStage
            from ferrule.features.guided.turn import GuidedTurn

            self._stage = GuidedStage(provider, request)
            turn = GuidedTurn(self._stage, self._session, self._policy, self._recorder)
            self._stage.start(turn.run())
        return self._stage.step(request)

    def after_turn(self, end: TurnEnded) -> TurnEnded:
        self._stop()
        return end

    def _stop(self) -> None:
        if self._stage:
            self._stage.stop()
        self._stage = None
