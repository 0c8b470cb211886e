"""What an agent is and may do. One description serves main sessions and subagents."""

from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

Perms = Literal["ask", "auto", "allow", "yolo"]
"""In order, from the most questions to none."""

Effort = Literal["off", "low", "medium", "high", "xhigh", "max"]


class Limits(Struct, frozen=True):
    """A ceiling on an agent's rights. The defaults take nothing away."""

    gate: int = 3
    perms: Perms = "yolo"
    tools: tuple[str, ...] | None = None
    read_only: bool = False
    reason: str = ""
    """What the model is told for as long as an extension's limits hold."""

    @property
    def may_leave_sandbox(self) -> bool:
        return self.gate == 3


class AgentSpec(Struct, frozen=True):
    model: str
    """`PROVIDER/NAME`."""
    gate: int
    perms: Perms
    instructions: str = ""
    """Added to the system prompt."""
    tools: tuple[str, ...] | None = None
    """The names of the only tools that it may call. None stands for all."""
    read_only: bool = False
    """It may read, search and run read-only commands, and do nothing else."""
    effort: Effort | None = None
    """How hard it thinks. None leaves that to the model's profile, or to the model."""
    name: str = ""
    """Of a subagent that was asked for by name."""

    may_ask_to_leave: bool = False
    """No gate was chosen and somebody is there, so a command may ask to leave the sandbox."""

    @property
    def may_leave_sandbox(self) -> bool:
        return self.gate == 3 or (self.gate == 2 and self.may_ask_to_leave)

    def has_tool(self, name: str) -> bool:
        return self.tools is None or name in self.tools

    def within(self, limits: "Limits | AgentSpec") -> "AgentSpec":
        """This agent, with no right that the other side lacks."""
        tools = self.tools if limits.tools is None else limits.tools
        if self.tools is not None and limits.tools is not None:
            tools = tuple(name for name in self.tools if name in limits.tools)
        return replace(
            self,
            gate=min(self.gate, limits.gate),
            perms=min(self.perms, limits.perms, key=get_args(Perms).index),
            may_ask_to_leave=self.may_leave_sandbox and limits.may_leave_sandbox,
            tools=tools,
            read_only=self.read_only or limits.read_only,
        )
