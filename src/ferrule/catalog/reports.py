"""What the service tells its callers: data, which each also knows how to show."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct

from ferrule.catalog.descriptor import NOUNS, Kind, Permission, Source, describe
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.events import Progress, Question
from ferrule.contracts.messages import Image
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import count

_MOST_SHOWN = 20


class SeveralSkills(FerruleError):
    """The source holds more than one skill. Each choice is a `subdirectory`."""

    def __init__(self, choices: Sequence[str]) -> None:
        super().__init__(
            f"The source holds {len(choices)} skills. Choose one with --subdirectory (in a "
            f"descriptor, `subdirectory` or a longer `path`): {_some(choices, 100)}"
        )
        self.choices = tuple(choices)


class ToolsChanged(Conflict):
    """A server offers other tools than the user was shown."""

    code = "tools_changed"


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
    variables: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    content: str = ""
    """For a skill: its instructions."""

    def blocks(self) -> tuple[Block, ...]:
        size = count(self.size, "byte")
        if self.files:
            size = f"{count(len(self.files), 'file')}, {size}"
        facts = {
            "About": self.description,
            "Source": describe(self.source),
            "Licence": self.license or "none stated",
            "Size": size if self.size else "",
            "Files": _some(self.files),
            "Scripts": _some(self.scripts),
            "Runs": self.runs,
            "Reads": _some(self.variables),
            "Hash": self.hash,
        }
        lines = [f"{self.id} ({NOUNS[self.kind]})"]
        lines += [f"  {name + ':':<9}{text}" for name, text in facts.items() if text]
        lines += [f"  Warning: {text}" for text in self.warnings]
        return (TextBlock("\n".join(lines)),)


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


async def _consent(*shown: object) -> None:
    return None


async def _nobody(question: Question) -> Answer | None:
    return None


class InstallCallbacks(Struct, frozen=True):
    """Whoever is behind a request. By default it has consented, and cannot be asked more."""

    progress: Callable[[Progress], None] = lambda event: None
    confirm: Callable[[Sequence[Block]], Awaitable[None]] = _consent
    """Is shown what will be copied or run, before that happens. It raises to refuse."""
    ask: Callable[[Question], Awaitable[Answer | None]] = _nobody
    """Is asked which tools to grant."""
    approve_drift: Callable[[str, Sequence[Block]], Awaitable[None]] = _consent
    """Is shown a server's id, and the changes that a grant would approve. It raises to refuse."""

    def step(self, label: str, *, finished: bool = False) -> None:
        self.progress(Progress("install", label, finished=finished))

    @contextmanager
    def working(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.step("Done", finished=True)


def _some(names: Sequence[str], most: int = _MOST_SHOWN) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
