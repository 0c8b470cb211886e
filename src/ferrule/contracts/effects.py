"""What a tool call will do. The policy judges these, never a tool's name."""

from pathlib import Path

from msgspec import Struct

from ferrule.contracts.reach import Destination


class ReadPath(Struct, frozen=True):
    path: Path


class WritePath(Struct, frozen=True):
    path: Path


class RunCommand(Struct, frozen=True):
    """A shell command line."""

    command: str
    read_only: bool = False
    """It parses as read-only. In a sandbox, it gets a read-only workspace and no network."""
    unsandboxed: bool = False
    exposure: str = ""
    """Why its searches and git commands do not count as read-only here, if they do not."""
    contained: bool = False
    """It has only loopback, cannot see secret files, and a rewind can take it back."""
    concern: str = ""
    """Why it does not count as contained, in a mode where it otherwise would."""
    commits_secret: str = ""
    """A new or changed secret file that git would record."""
    writes: tuple[Path, ...] = ()
    """What its words say that it writes. This only settles whose a change is, and is no limit."""


class RunProgram(Struct, frozen=True):
    """A configured program, such as a script tool or a harness."""

    name: str
    asks: bool = True
    """False for a script tool of kind `read` or `write`."""


class Fetch(Struct, frozen=True):
    host: str


class Connect(Struct, frozen=True):
    """A TCP connection that a running command is making."""

    to: Destination
    granted: bool = False
    """The command was given the network, so only a rule can stop it."""


class CallServer(Struct, frozen=True):
    """A request to an approved MCP server, for a tool, a prompt or its resources."""

    server: str
    tool: str
    writes: bool = False
    """Its reach lets it write beyond its own data, whatever the tool's permission says."""


class UseSkill(Struct, frozen=True):
    """Loading a skill, one of its files, or a command file."""

    id: str


class Change(Struct, frozen=True):
    """A lasting change to what the agent can do, such as an install or a durable schedule."""

    what: str


Effect = (
    ReadPath
    | WritePath
    | RunCommand
    | RunProgram
    | Fetch
    | Connect
    | CallServer
    | UseSkill
    | Change
)


def only_reads(effect: Effect) -> bool:
    if isinstance(effect, RunCommand):
        return effect.read_only and not effect.unsandboxed
    return isinstance(effect, ReadPath | UseSkill)
