"""What a plugin holds. It is read once, at the install, and stored with the entry."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from ferrule.contracts.messages import Json
from ferrule.contracts.text import count

PartKind = Literal["skill", "command", "agent", "hook", "server", "other"]


class Part(Struct, frozen=True, omit_defaults=True, gc=False):
    kind: PartKind
    name: str
    """Without the plugin's. A hook's is its event, with its matcher."""
    path: str = ""
    """Within the plugin."""
    runs: str = ""
    """The command line, or the address that is contacted."""
    problem: str = ""
    """Why it cannot be used."""
    ignored: tuple[str, ...] = ()
    """Its keys that have no effect here. A hook has those of its whole file."""

    @property
    def label(self) -> str:
        return self.name if self.kind == "other" else f"{self.kind} {self.name}"


class Contents(Struct, frozen=True, omit_defaults=True, gc=False):
    name: str = ""
    """The manifest's, by which its own texts refer to its parts."""
    parts: tuple[Part, ...] = ()
    commands: tuple[str, ...] = ()
    """Files and folders, as are `agents`."""
    agents: tuple[str, ...] = ()
    hooks: tuple[tuple[str, str], ...] = ()
    """Each file's path and text."""
    servers: dict[str, Json] = {}
    """Entries of `mcp.json`."""
    prompt_bytes: int = 0


class Switches(Struct, frozen=True, omit_defaults=True):
    """What a layer has turned down of a skill or a plugin. Names outlive an update."""

    off: tuple[str, ...] = ()
    """Parts, by their labels."""
    explicit: tuple[str, ...] = ()
    """Skills that only `/ID` and `$ID` load, by their whole ids. A plugin's id means all of its."""

    def plus(self, other: "Switches") -> "Switches":
        off, explicit = {*self.off, *other.off}, {*self.explicit, *other.explicit}
        return Switches(tuple(sorted(off)), tuple(sorted(explicit)))

    def without(self, other: "Switches") -> "Switches":
        off = tuple(it for it in self.off if it not in other.off)
        return Switches(off, tuple(it for it in self.explicit if it not in other.explicit))


def usable(parts: Iterable[Part], kind: PartKind) -> list[Part]:
    return [part for part in parts if part.kind == kind and not part.problem]


def tally(parts: Iterable[Part]) -> str:
    """Such as `2 skills, 1 hook, 1 unsupported part`."""
    counts = Counter("unsupported part" if part.problem else part.kind for part in parts)
    kinds = ("skill", "command", "agent", "hook", "server", "unsupported part")
    return ", ".join(count(counts[kind], kind) for kind in kinds if counts[kind])


def plugin_of(name: str) -> str:
    """A plugin's granted server is stored as `PLUGIN:NAME`. Any other id is its own."""
    return name.partition(":")[0]
