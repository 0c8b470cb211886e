"""The pickers that an editor shows for a session: its mode and its model."""

import asyncio
from contextlib import suppress

from acp import schema

from ferrule.app import Session
from ferrule.app.models import providers_to_offer
from ferrule.config import Config
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.operations import Configure

PLAN = "plan"
"""The name of the mode, of its command and of its status."""
_MODES = {
    PLAN: "Only reads, and presents a plan before any change",
    "ask": "Commands and fetches ask first",
    "auto": "Sandboxed commands run unasked",
    "allow": "Only outside paths, secrets and lasting changes ask",
    "yolo": "Nothing asks",
}
_LISTING_SECONDS = 3


class Options:
    def __init__(self, session: Session, config: Config) -> None:
        self._session = session
        self._config = config
        self._models: dict[str, None] = {}

    @property
    def mode(self) -> str:
        state = self._session.state()
        is_planning = any(it.key == PLAN and it.text for it in state.statuses)
        return PLAN if is_planning else state.spec.perms

    def modes(self) -> schema.SessionModeState:
        """For editors that know no config options."""
        modes = [
            schema.SessionMode(id=name, name=name.title(), description=about)
            for name, about in _MODES.items()
        ]
        return schema.SessionModeState(current_mode_id=self.mode, available_modes=modes)

    def all(self) -> list[schema.SessionConfigOptionSelect | schema.SessionConfigOptionBoolean]:
        model = self._session.state().model.name
        self._models[model] = None
        choice = schema.SessionConfigSelectOption
        modes = [choice(value=it, name=it.title(), description=_MODES[it]) for it in _MODES]
        models = [choice(value=it, name=it) for it in self._models]
        return [_picker("mode", self.mode, modes), _picker("model", model, models)]

    async def find_models(self) -> None:
        """Asks the provider in use, and Ollama. A slow server only shortens the list."""

        async def add(provider: str) -> None:
            for state in await providers_to_offer(self._config, only=provider):
                self._models |= dict.fromkeys(state.models)

        in_use = self._session.state().model.name.partition("/")[0]
        with suppress(TimeoutError):
            async with asyncio.timeout(_LISTING_SECONDS):
                await asyncio.gather(*map(add, {in_use, "ollama"}))

    async def choose(self, option: str, value: object) -> None:
        if option == "model" and isinstance(value, str) and value.strip():
            await self._session.consult("model", value)
        elif option == "mode" and isinstance(value, str) and value in _MODES:
            if value != PLAN:
                self._session.send(
                    Configure(perms=self._config.changed(perms=value).settings.perms)
                )
            await self._session.consult(PLAN, "on" if value == PLAN else "off")
        else:
            raise FerruleError(
                f"{option!r} cannot be set to {value!r}. Set model to a model's name, "
                f"or mode to one of {', '.join(_MODES)}."
            )


def _picker(
    name: str, current: str, choices: list[schema.SessionConfigSelectOption]
) -> schema.SessionConfigOptionSelect:
    return schema.SessionConfigOptionSelect(
        type="select",
        id=name,
        name=name.title(),
        category=name,
        current_value=current,
        options=choices,
    )
