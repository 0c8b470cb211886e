"""What a job may do."""

import math
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from ferrule.config.settings import Settings
from ferrule.contracts.agent import Effort, Perms
from ferrule.contracts.messages import Json

_LIMITS = ("sandbox_backend", "sandbox_net", "bare", "script_tools", "subagents", "harness")
"""The rights whose default is no limit at all."""
_PERMS = get_args(Perms)
_SANDBOXES = ("strict", "warn", "off")


class Rights(Struct, frozen=True, omit_defaults=True):
    """The settings that a job runs with in a session of its own."""

    model: str | None = None
    base_url: str | None = None
    gate: Literal[0, 1, 2, 3] | None = None
    perms: Perms = "ask"
    allow: tuple[str, ...] = ()
    timeout: Annotated[float, Meta(gt=0)] | None = None
    max_steps: Annotated[int, Meta(gt=0)] = 100
    sandbox: Literal["warn", "strict", "off"] = "warn"
    sandbox_backend: Literal["auto", "bubblewrap", "landlock"] = "auto"
    sandbox_net: bool = True
    bare: bool = False
    script_tools: bool = True
    subagents: bool = True
    harness: bool = True
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    effort: Effort | None = None
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "Rights":
        values = {name: getattr(settings, name) for name in cls.__struct_fields__}
        values["script_tools"] = settings.script_tools is not False
        return cls(**values)

    def as_settings(self, firing: Settings) -> Json:
        """A limit that the job lacks is left out, so that the firing process's own still holds."""
        values = msgspec.structs.asdict(self)
        values |= {"ask": self.ask + firing.ask, "deny": self.deny + firing.deny}
        unset = [name for name in _LIMITS if values[name] == getattr(Rights(), name)]
        unset += [name for name in ("max_cost", "effort") if values[name] is None]
        if self.model is None and self.base_url is None:
            unset += ["model", "base_url"]
        return {name: value for name, value in values.items() if name not in unset}

    def holds_in(self, other: "Rights") -> bool:
        """Whether a session with the other rights can do no more than these allow."""
        return (
            other._ceiling <= self._ceiling
            and _PERMS.index(other.perms) <= _PERMS.index(self.perms)
            and _SANDBOXES.index(other.sandbox) <= _SANDBOXES.index(self.sandbox)
            and set(other.allow) <= set(self.allow)
            and set(self.ask) <= set(other.ask)
            and set(self.deny) <= set(other.deny)
            and other.max_steps <= self.max_steps
            and (other.timeout or math.inf) <= (self.timeout or math.inf)
            and (other.max_cost or math.inf) <= (self.max_cost or math.inf)
            and all(
                getattr(self, name) in (getattr(other, name), getattr(Rights(), name))
                for name in _LIMITS
            )
        )

    @property
    def _ceiling(self) -> int:
        return self.gate if self.gate is not None else 3 if self.perms == "yolo" else 2
