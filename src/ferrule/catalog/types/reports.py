"""What the service tells its callers: data, which each also knows how to show."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from ferrule.catalog.types.descriptor import NOUNS, Kind, Permission, Source, describe
from ferrule.catalog.types.layers import Layer
from ferrule.catalog.types.parts import Part, PartKind, Switches, tally, usable
from ferrule.contracts.advice import advice
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.messages import Image
from ferrule.contracts.reach import Reach
from ferrule.contracts.text import count, one_line

_MOST_SHOWN = 20
_MOST_OPTIONS = 300
"""More are listed by name alone."""


HookState = Literal["", "on", "off"]
"""Empty for what has no hooks."""


class Option(Struct, frozen=True):
    """A member of a collection."""

    name: str
    """What `only` takes."""
    kind: Kind
    description: str = ""
    path: str = ""
    """Its folder in the source, unless a marketplace lists it."""
    elsewhere: str = ""
    """The other repository that it lies in."""


class MissingKeys(FerruleError):
    """A server cannot start without these keys, and nobody has given them."""

    code = "missing_keys"

    def __init__(self, server: str, names: Sequence[str]) -> None:
        way = advice(f"Export it, or run `ferrule secret set {names[0]}`", web="Add it under Keys")
        super().__init__(
            f"MCP server {server}: {', '.join(names)} is not set. {way}. "
            "It has to start, so nothing was changed."
        )
        self.server, self.names = server, tuple(names)


class NeedsLogin(FerruleError):
    """A remote server lists its tools only after a login, and nobody has logged in."""


class NeedsChoice(FerruleError):
    """The source is a collection, and nobody has chosen from it."""

    code = "needs_choice"

    def __init__(self, options: Sequence[Option], within: str = "") -> None:
        kinds = Counter(it.kind for it in options)
        width = min(max(len(it.name) for it in options), 40)
        lines = [
            f"The source holds {' and '.join(count(n, kind) for kind, n in kinds.items())}. "
            "Choose with --only NAME,NAME or --all (in a descriptor, `only` or `all`):"
        ]
        for it in options[:_MOST_OPTIONS]:
            about = f"(elsewhere) {it.description}" if it.elsewhere else it.description
            lines.append(f"  {it.name[:100]:<{width}}  {one_line(about, 94 - width)}".rstrip())
        if rest := options[_MOST_OPTIONS:]:
            lines += textwrap.wrap(
                f"and {', '.join(it.name for it in rest)}",
                98,
                initial_indent="  ",
                subsequent_indent="  ",
                break_on_hyphens=False,
            )
        super().__init__("\n".join(lines))
        self.options = tuple(options)
        self.choices = tuple(f"{within}/{it.path}".strip("/") for it in options if it.path)
        """Each is a `subdirectory`."""


class ToolsChanged(Conflict):
    """A server offers other tools than the user was shown."""

    code = "tools_changed"


class GrantsChanged(Conflict):
    """A server's assignment or grants are no longer what the user was shown."""

    code = "grants_changed"


class Inspection(Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    source: Source
    """Pinned to what was found."""
    hash: str
    description: str = ""
    license: str = ""
    files: tuple[str, ...] = ()
    size: int = 0
    scripts: tuple[str, ...] = ()
    runs: str = ""
    """For a server: the command that will run, or the address that will be contacted."""
    reach: str = ""
    """For a local server: what it will be able to reach, and what is proposed beyond that."""
    variables: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    facts: tuple[str, ...] = ()
    """What its files name: hosts, downloads that are run, and credential paths. No verdict."""
    content: str = ""
    """For a skill: its instructions."""
    parts: tuple[Part, ...] = ()
    """For a plugin."""
    replaces: tuple[Block, ...] = ()
    """How it differs from what this project has of its kind and id."""

    def blocks(self) -> tuple[Block, ...]:
        size = count(self.size, "byte")
        if self.files:
            size = f"{count(len(self.files), 'file')}, {size}"
        facts = {
            "About": self.description,
            "Source": describe(self.source),
            "Licence": self.license or "none stated",
            "Size": size if self.size else "",
            "Files": "" if self.parts else _some(self.files),
            "Scripts": _some(self.scripts),
            "Runs": self.runs,
            "Reach": self.reach,
            "Reads": _some(self.variables),
            "Hash": self.hash,
        }
        lines = [f"{self.id} ({NOUNS[self.kind]})"]
        lines += [f"  {name + ':':<9}{text}" for name, text in facts.items() if text]
        lines += [f"  {line}" for line in part_lines(self.parts)]
        lines += [f"  {text}" for text in self.facts]
        lines += [f"  Warning: {text}" for text in self.warnings]
        lines += ["  It differs from the one that is installed:"] if self.replaces else []
        return (TextBlock("\n".join(lines)), *self.replaces)


class Outcome(Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    changed: bool
    enabled: bool
    assigned: bool
    message: str
    tools: tuple[str, ...] = ()
    """All that the server offers."""
    grants: dict[str, Permission] = {}
    screenshot: Image | None = None
    parts: tuple[Part, ...] = ()
    hooks: HookState = ""
    failed: bool = False
    """Only among several. `message` says why, and the others were spared."""

    @classmethod
    def failure(
        cls, name: str, kind: Kind, message: str, enabled: bool = False, assigned: bool = False
    ) -> "Outcome":
        return cls(
            id=name,
            kind=kind,
            changed=False,
            enabled=enabled,
            assigned=assigned,
            message=message,
            failed=True,
        )

    def blocks(self) -> tuple[Block, ...]:
        return (TextBlock(self.message), *([self.screenshot] if self.screenshot else []))


class Changes(Struct, frozen=True):
    id: str
    changed: bool
    hash: str
    """Of the new content. Given to `update`, it makes sure that this is what gets installed."""
    blocks: tuple[Block, ...]
    summary: str = ""


class Outdated(Struct, frozen=True):
    id: str
    kind: Kind
    installed: str
    available: str = ""
    problem: str = ""
    """Why its source could not be asked."""


class ServerTools(Struct, frozen=True):
    """What a server offers now, for the user to choose grants from."""

    tools: dict[str, str]
    """Each one's description, by its name."""
    details: tuple[Block, ...]
    """All the text that a grant pins."""
    held: tuple[Block, ...]
    """How it has changed since this project's grant."""
    digest: str
    """Given to `assign`, it makes sure that this is what gets granted."""
    granted: dict[str, Permission]
    """Given to `assign`, it makes sure that nobody else's change is overwritten."""
    safe: tuple[str, ...]
    """A preset's own choice. Empty for any other server."""


class ServerReach(Struct, frozen=True):
    """What one local server may reach."""

    granted: Reach
    confinement: str
    """`confined`, `unconfined`, `partly confined` or `not enforced`."""
    text: str


class FileEntry(Struct, frozen=True):
    """A skill or server that a file sets up, or a hook or rules that were imported."""

    id: str
    kind: Literal["skill", "mcp", "hook", "rules"]
    file: str
    description: str = ""
    imported_from: str = ""
    """The other agent's file."""
    import_id: str = ""
    """What `ferrule import --remove` takes. Empty for what Ferrule did not write."""
    wins: bool = False
    """It would be used in place of a catalog entry of its kind and id."""

    @property
    def origin(self) -> str:
        return self.file + (self.imported_from and f", imported from {self.imported_from}")


class Listing(Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    enabled: bool
    assigned: bool
    source: Source
    origin: str
    """The source in words."""
    description: str
    hash: str
    tools: tuple[str, ...]
    grants: dict[str, Permission]
    held: tuple[str, ...]
    """Changes that the server has made and that await approval, as last seen."""
    prompt_bytes: int
    """What it adds to a request once it is listed, or once its granted schemas are sent."""
    projects: tuple[str, ...]
    parts: tuple[Part, ...]
    hooks: HookState
    servers: dict[str, dict[str, Permission]]
    """A plugin's, each with its granted tools, by the id that `assign` takes."""
    holder: str
    """The project that a change here acts on: this one, or one around it that has assigned it."""
    reach: dict[str, ServerReach] = {}
    """Of a local server, or of a plugin's granted ones, by the id that `assign` takes."""
    reach_if_assigned: str = ""
    """For a local server with no grant here, if assigning it proposes more than the default."""
    layer: Layer | None = None
    """Of the assignment that holds here."""
    overrides: tuple[Layer, ...] = ()
    """The other layers that have assigned it. Theirs have no effect here."""
    switches: Switches = Switches()
    waits_for: str = ""
    """The key or login that a synced server lacks."""
    shadowed_by: str = ""
    """The file whose skill or server of the same name is used in its place."""
    status: str = ""
    """How it stands in this project, as every interface says it. It follows from the rest."""
    tone: Literal["", "good", "warn"] = ""

    def __post_init__(self) -> None:
        status = self._standing() if self.assigned else "Not assigned"
        tone = "good" if status == "In use" else "warn"
        force_setattr(self, "status", status if self.enabled else "Disabled")
        force_setattr(self, "tone", tone if self.enabled and self.assigned else "")

    def _standing(self) -> str:
        kinds = {part.kind for part in self.parts if not part.problem}
        if self.shadowed_by:
            return "Shadowed"
        if self.waits_for:
            return "Waiting"
        if self.held:
            return "Partly held"
        if self.hooks == "off":
            return "Hooks are off"
        is_ready = kinds - {"server"} if self.kind == "plugin" else not self.tools
        if is_ready or self.grants or any(self.servers.values()):
            return "In use"
        return "No tools granted" if self.tools or kinds else "Nothing usable"

    @property
    def confinement(self) -> str:
        return ", ".join(sorted({it.confinement for it in self.reach.values()}))

    @property
    def holds(self) -> str:
        return tally(self.parts)

    def blocks(self) -> tuple[Block, ...]:
        granted = [*self.grants.items()]
        granted += [
            (f"{n} of {at}", it) for at, own in self.servers.items() for n, it in own.items()
        ]
        facts = {
            "About": self.description,
            "Source": self.origin,
            "Layer": ", in place of ".join([self.layer, *self.overrides]) if self.layer else "",
            "Off": ", ".join(self.switches.off),
            "Explicit": ", ".join(self.switches.explicit),
            "Waits": self.waits_for and f"for {self.waits_for}",
            "Shadowed": self.shadowed_by and f"by {self.shadowed_by}",
            "Granted": ", ".join(f"{tool} ({level})" for tool, level in granted),
            "Withheld": ", ".join(tool for tool in self.tools if tool not in self.grants),
            "Reach": " ".join(
                it.text if name == self.id else f"{name}. {it.text}"
                for name, it in self.reach.items()
            )
            or self.reach_if_assigned,
            "Held": f"{', '.join(self.held)}. Review them with /mcp approve NAME."
            if self.held
            else "",
            "Cost": f"{count(self.prompt_bytes, 'byte')} of prompt",
            "Projects": ", ".join(self.projects),
        }
        lines = [f"{name + ':':<10}{text}" for name, text in facts.items() if text]
        return (TextBlock("\n".join([*lines, *part_lines(self.parts, self.hooks)])),)


def part_lines(parts: Sequence[Part], hooks: HookState = "") -> list[str]:
    """Every part by name, and in full what a hook or a server would run."""
    kinds: tuple[PartKind, ...] = ("skill", "command", "agent")
    named = {f"{kind.title()}s:": [it.name for it in usable(parts, kind)] for kind in kinds}
    lines = [f"{head:<10}{', '.join(names)}" for head, names in named.items() if names]
    ignored = Counter(f"{key} ({it.kind})" for it in parts for key in it.ignored)
    sections = {
        f"Hooks, which {'are ' + hooks if hooks else 'run once you accept them'}:": hook_lines(
            usable(parts, "hook")
        ),
        "Servers, which start once you grant their tools:": [
            f"{it.name}: {it.runs}" for it in usable(parts, "server")
        ],
        "Not usable:": [f"{it.label}: {it.problem}." for it in parts if it.problem],
        "Keys with no effect:": [", ".join(ignored)] if ignored else [],
    }
    for head, rows in sections.items():
        lines += [head, *(f"  {line}" for row in rows for line in row.split("\n"))] if rows else []
    return lines


def hook_lines(hooks: Sequence[Part]) -> list[str]:
    return [f"{it.name}: {it.runs}" for it in hooks]


def _some(names: Sequence[str], most: int = _MOST_SHOWN) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
