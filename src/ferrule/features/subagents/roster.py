"""The subagents that files define. The search index remembers them, so few files are opened."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule import __version__
from ferrule.config.files import Warn, closest
from ferrule.contracts.errors import FerruleError, ToolError
from ferrule.contracts.text import encodable, one_line
from ferrule.search import Collection, Document, Index, IndexEntry
from ferrule.search.matching import match
from ferrule.skillfile.locations import Location, by_name
from ferrule.skillfile.prompts import AgentFile, read_agent


class Definition(Struct, frozen=True):
    name: str
    file: AgentFile
    """Without its instructions."""
    place: Location


class Roster:
    def __init__(self, index: Index, places: Sequence[Location], warn: Warn) -> None:
        self.places = places
        self.faults: list[str] = []
        self._index = index
        decode = msgspec.msgpack.Decoder(AgentFile).decode
        files = [decode(entry.extra) for entry in _entries(index, places)]
        for fault in (warning for file in files if not file.name for warning in file.warnings):
            warn(fault)
        read = [(file, place) for file, place in zip(files, places, strict=True) if file.name]
        own, short = by_name([(file.name, place) for file, place in read])
        self.agents = [Definition(name, *read[at]) for name, at in own.items()]
        by_position = dict(zip(own.values(), self.agents, strict=True))
        self._names = {name.lower(): by_position[at] for name, at in {**short, **own}.items()}
        for at, (file, place) in enumerate(read):
            self.faults += file.warnings
            if at not in by_position:
                self.faults.append(f"{place.path}: another agent is called {file.name}. Rename it.")

    def find(self, name: str) -> Definition | None:
        name = name.strip().lower()
        return self._names.get(name) or self._names.get(name.removeprefix("agent-"))

    def get(self, name: str) -> Definition:
        if found := self.find(name):
            return found
        names = [it.name for it in self.agents]
        near = [it for it in names if it.endswith(f":{name}")][:20] or [
            *filter(None, [closest(name, names)]),
            *(names[hit.position] for hit in self.collection.search_words(name, 3)),
        ]
        hint = f"The nearest: {', '.join(dict.fromkeys(near or names[:5]))}. " if names else ""
        raise ToolError(
            f"There is no agent {one_line(name)!r}. {hint}Leave out agent for a general one."
        )

    def search(self, query: str, limit: int) -> list[Definition]:
        hits = self.collection.search(query, limit) if self.agents else []
        return [self.agents[hit.position] for hit in hits]

    def matches(self, prompt: str, limit: int) -> list[Definition]:
        return [self.agents[it.position] for it in match(self.collection, prompt, limit)]

    @cached_property
    def collection(self) -> Collection:
        places = [agent.place for agent in self.agents]
        return Collection(self._index, lambda: _entries(self._index, places))


def _entries(index: Index, places: Sequence[Location]) -> list[IndexEntry]:
    stamps = [f"agent 2 {__version__} ".encode() + place.stamp for place in places]
    return index.entries(stamps, lambda at: _document(places[at])) if places else []


def _document(place: Location) -> Document:
    try:
        file = read_agent(place.path)
    except FerruleError as error:
        file = AgentFile("", warnings=(encodable(f"An agent is skipped. {error}"),))
    kept = msgspec.msgpack.encode(replace(file, instructions=""))
    return Document(file.name, file.description, file.instructions, kept)
