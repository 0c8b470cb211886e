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
    """A session's model and rights. The journal beats the settings. A parent caps both."""

    def __init__(
        self,
        log: EventLog,
        settings: Settings,
        provider: Provider,
        extensions: Sequence[Extension],
        parent: "Agent | None",
        *,
        interactive: bool,
    ) -> None:
        self.stand_in: Provider | None = None
        """Answers in place of the agent's own model, until the turn ends."""
        self._interactive = interactive
        self._provider = provider
        self._log = log
        self._settings = settings
        self._extensions = extensions
        self._parent = parent
        self._windows: dict[str, int] = {}

    @property
    def provider(self) -> Provider:
        return self.stand_in or self._provider

    @property
    def model(self) -> ModelInfo:
        info = self.provider.info
        window = self._windows.get(info.name)
        return replace(info, window=window, window_assumed=False) if window else info

    @property
    def own_spec(self) -> AgentSpec:
        """The agent without its extensions' passing limits. This decides what is offered."""
        told, name = self._log.lasting.configured, self.provider.info.name
        if self._parent:
            ceiling = self._parent.spec
            return replace(ceiling, **{"instructions": "", **told, "model": name}).within(ceiling)
        settings = self._settings
        gate = settings.gate_under(told.get("perms"))
        instructions = settings.append_system_prompt
        spec = AgentSpec(name, gate, settings.perms, instructions, effort=settings.effort)
        is_open = self._interactive and settings.gate is None and "gate" not in told
        return replace(spec, **{**told, "model": name}, may_ask_to_leave=is_open)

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
        self._provider, self._windows = provider, {}

    def switch_to_auto(self) -> None:
        """Sets `perms` to auto, for the parents too, since their rights cap a subagent's."""
        if self._parent:
            self._parent.switch_to_auto()
        self._log.emit(Configured(perms="auto"))

    def learn_window(self, tokens: int | None) -> None:
        if tokens:
            self._windows[self.provider.info.name] = tokens
