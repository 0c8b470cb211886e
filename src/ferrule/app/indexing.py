"""`ferrule index` and `/index`: fetches the model for search by meaning, and indexes with it."""

import asyncio
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, suppress

from msgspec import Struct
from msgspec.structs import replace

from ferrule.app.project import Project
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Event, Progress, TurnEnded
from ferrule.contracts.extension import Extension, SessionContext, SlashCommand
from ferrule.contracts.text import count
from ferrule.contracts.tools import Tool
from ferrule.features.subagents.roster import Roster
from ferrule.features.toolsearch.finder import ToolFinder
from ferrule.search import IndexEntry
from ferrule.search.meaning import FILES, MODEL, Meaning, Unusable
from ferrule.skillfile.locations import PromptSources
from ferrule.system import extras
from ferrule.system.disk.files import make_private
from ferrule.system.processes.environment import inherited

MANY = 100

_INDEXING = Progress("index", "Indexing by meaning")


class Indexed(Struct, frozen=True):
    skills: int
    tools: int
    subagents: int

    def __str__(self) -> str:
        skills, tools = count(self.skills, "skill"), count(self.tools, "tool")
        return (
            f"Indexed {skills}, {tools} and {count(self.subagents, 'subagent')}. Search now "
            "matches meaning as well as words, and the index keeps itself current."
        )


class Indexing(Extension):
    def __init__(self, session: SessionContext, project: Project) -> None:
        self._session = session
        self._project = project

    def commands(self) -> Sequence[SlashCommand]:
        text = "Let search match meaning as well as words"
        return (SlashCommand("index", text, self._index, gives_way=True),)

    def after_turn(self, end: TurnEnded) -> TurnEnded:
        """Offers it once, at a moment when skills and tools have been counted anyway."""
        project, session = self._project, self._session
        offered = project.config.places.state / "index-offered"
        if not session.interactive or offered.exists() or project.index.meaning.is_installed:
            return end
        number = len(project.skills.snapshot().all.skills) + len(session.tools.permitted())
        if number >= MANY:
            with suppress(OSError):
                (make_private(offered.parent) / offered.name).touch()
            session.notify(
                f"There are {number:,} skills and tools here. /index lets search find them by "
                "meaning too, with a download of 24 MB.",
                "info",
            )
        return end

    async def _index(self, _: str) -> Sequence[Block]:
        session = self._session
        done = await index_all(self._project, session.tools.known(), session.emit)
        return [TextBlock(str(done))]


async def index_all(
    project: Project, tools: Iterable[Tool], emit: Callable[[Event], object]
) -> Indexed:
    """What an interrupt leaves done is kept."""
    env = inherited(project.config.env, minimal=False)
    if fault := await asyncio.to_thread(extras.MEANING.install, env):
        raise FerruleError(fault)
    index = project.index
    try:
        await _fetch_model(project, emit)
        emit(_INDEXING)
        groups = await index.offload(lambda: _entries(project, tools))
        steps = _updated(index.meaning, [entry for group in groups for entry in group])
        while (share := await asyncio.to_thread(next, steps, None)) is not None:
            emit(replace(_INDEXING, done=share, total=1))
    finally:
        emit(replace(_INDEXING, finished=True))
    return Indexed(*map(len, groups))


async def _fetch_model(project: Project, emit: Callable[[Event], object]) -> None:
    from ferrule.providers.embedded.worker import download

    meaning = project.index.meaning
    if meaning.is_installed:
        try:
            await asyncio.to_thread(meaning.load)
            return
        except Unusable:
            shutil.rmtree(meaning.folder)
    steps = download(project.spawner, project.config, meaning.folder, MODEL, *FILES)
    async with aclosing(steps):
        async for event in steps:
            emit(replace(event, key=_INDEXING.key) if isinstance(event, Progress) else event)


def _entries(project: Project, tools: Iterable[Tool]) -> list[Sequence[IndexEntry]]:
    sources = PromptSources(project.config, project.assigned.bundles, project.policy.is_closed)
    roster = Roster(project.index, list(sources.locate("agents", project.warn)), project.warn)
    holders = (project.skills.snapshot().all, ToolFinder(project.index, tools), roster)
    return [holder.collection.entries for holder in holders]


def _updated(meaning: Meaning, entries: Sequence[IndexEntry]) -> Iterator[float]:
    try:
        yield from meaning.update(entries)
    except Unusable:  # The damaged file is gone now.
        yield from meaning.update(entries)
