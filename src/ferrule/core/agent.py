"""Which model works in a session, and with which rights."""

from collections.abc import Sequence

from msgspec.structs import replace

from ferrule.config.settings import Settings
from ferrule.contracts.agent import AgentSpec, Limits
from ferrule.contracts.events import Configured
from ferrule.contracts.extension import Extension
from ferrule.contracts.models import ModelInfo, Provider
from ferrule.core.event_log import EventLog


class Agent:
    """What the journal says beats the settings, and a parent's rights cap both."""

    def __init__(
        self,
        log: EventLog,
        settings: Settings,
        provider: Provider,
        extensions: Sequence[Extension],
        parent: "Agent | None",
    ) -> None:
        self.provider = provider
        self._log = log
        self._settings = settings
        self._extensions = extensions
        self._parent = parent
        self._window: int | None = None

    @property
    def model(self) -> ModelInfo:
        info = self.provider.info
        return replace(info, window=self._window) if self._window else info

    @property
    def own_spec(self) -> AgentSpec:
        """Without its extensions' limits, which come and go. This decides what is offered."""
        told, name = self._log.lasting.configured, self.provider.info.name
        if self._parent:
            ceiling = self._parent.spec
            return replace(ceiling, **{"instructions": "", **told, "model": name}).within(ceiling)
        spec = AgentSpec(name, self._settings.gate_under(told.get("perms")), self._settings.perms)
        return replace(spec, **{**told, "model": name})

    @property
    def spec(self) -> AgentSpec:
        spec = self.own_spec
        for limits in self.limits():
            spec = spec.within(limits)
        return spec

    def limits(self) -> list[Limits]:
        return [limits for extension in self._extensions if (limits := extension.limits())]

    def use(self, provider: Provider) -> None:
        self._log.emit(Configured(model=provider.info.name))
        self.provider, self._window = provider, None

    def learn_window(self, tokens: int | None) -> None:
        self._window = tokens or self._window
