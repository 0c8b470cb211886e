"""Which tools exist, which may be called, and whose schemas the request carries."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from ferrule.contracts.events import ToolsOffered
from ferrule.contracts.extension import Extension
from ferrule.contracts.tools import TIERS, Tool, ToolSpec
from ferrule.core.agent import Agent
from ferrule.core.event_log import EventLog

_SPEC_WRAPPING = 80
_MOST_ADDED = 48_000


def spec_size(spec: ToolSpec) -> int:
    return len(msgspec.json.encode((spec.name, spec.description, spec.schema))) + _SPEC_WRAPPING


class ToolTable:
    """The journal holds what is offered. New tools go last, so that a server's cache holds."""

    def __init__(self, extensions: Sequence[Extension], agent: Agent, log: EventLog) -> None:
        self.foreground = True
        self._extensions = extensions
        self._agent = agent
        self._log = log
        self._lists: list[Sequence[Tool]] = []
        self._limits: object = None
        self._by_any_name: dict[str, Tool] = {}
        self._permitted: dict[str, Tool] = {}
        self._in_tier: dict[str, None] = {}

    def permitted(self) -> Mapping[str, Tool]:
        self._refresh()
        return self._permitted

    def known(self) -> Sequence[Tool]:
        self._refresh()
        return list(self._by_any_name.values())

    def find(self, name: str) -> Tool | None:
        self._refresh()
        return self._by_any_name.get(name)

    def offered(self) -> Sequence[str]:
        return [name for name in self._order() if name in self._permitted]

    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(self._spec(name) for name in self.offered())

    def tier_specs(self) -> tuple[ToolSpec, ...]:
        return tuple(self._spec(name) for name in self.offered() if name in self._in_tier)

    def offer(self, names: Iterable[str]) -> list[str]:
        """At the cap, the oldest added schemas give way, or searching would stop working."""
        order, standing = self._order(), self._standing()
        wanted = [name for name in dict.fromkeys(names) if name in self._permitted]
        room, fitting = min(self._agent.model.share(0.15), _MOST_ADDED), []
        for name in wanted:
            size = 0 if name in standing else self._size(name)
            if size <= room:
                room -= size
                fitting.append(name)
        if any(name not in order for name in fitting):
            for name in reversed(self.offered()):
                if name not in standing and name not in fitting:
                    room -= self._size(name)
                    if room < 0:
                        del order[name]
            self._store([*order, *fitting])
        return fitting

    def fitting(self, room: int) -> list[str]:
        """The `if_room` tools that fit in this many bytes, small groups first."""
        offered = set(self.offered())
        sizes = {
            name: self._size(name)
            for name, tool in self._permitted.items()
            if tool.tier == "if_room" and name not in offered
        }
        groups: Counter[str] = Counter()
        for name, size in sizes.items():
            groups[self._permitted[name].group] += size
        chosen, worthwhile = [], 3 * room
        for name in sorted(sizes, key=lambda name: groups[self._permitted[name].group]):
            # An arbitrary sliver of a large server would only cost tokens.
            if sizes[name] <= room and groups[self._permitted[name].group] <= worthwhile:
                room -= sizes[name]
                chosen.append(name)
        return chosen

    def settle(self, standing: Sequence[str] = ()) -> None:
        """Stores the order that a request is about to use, with more tools that are to stay."""
        self._store([*self._order(), *standing], standing)

    def drop_unused(self, used: Iterable[str]) -> None:
        order, keep = self._order(), {*used, *self._standing()}
        self._store(name for name in order if name in keep)

    def _stored(self) -> ToolsOffered:
        stored, model = self._log.history.offered, self._agent.model.name
        return stored if stored.model == model else ToolsOffered((), model)

    def _store(self, names: Iterable[str], standing: Sequence[str] = ()) -> None:
        old, order = self._stored(), tuple(dict.fromkeys(names))
        if order != old.names:
            self._log.emit(ToolsOffered(order, old.model, (*old.standing, *standing)))

    def _order(self) -> dict[str, None]:
        self._refresh()
        return dict.fromkeys(self._stored().names) | self._in_tier

    def _standing(self) -> set[str]:
        return {*self._stored().standing, *self._in_tier}

    def _spec(self, name: str) -> ToolSpec:
        tool = self._permitted[name]
        return tool.brief if tool.brief and self._agent.model.tier == "tiny" else tool

    def _size(self, name: str) -> int:
        return spec_size(self._spec(name))

    def _refresh(self) -> None:
        lists = [extension.tools() for extension in self._extensions]
        spec, tier = self._agent.own_spec, self._agent.model.tier
        limits = (spec.gate, spec.tools, self.foreground, tier)
        if limits == self._limits and lists == self._lists:
            return
        self._lists, self._limits = lists, limits
        tools: dict[str, Tool] = {}
        for tool in (tool for listed in lists for tool in listed):
            if self.foreground or not tool.foreground:
                tools.setdefault(tool.name, tool)
        others = {n: tool for tool in tools.values() for n in (tool.label, *tool.aliases) if n}
        self._by_any_name = others | tools
        self._permitted = {
            name: tool
            for name, tool in tools.items()
            if tool.gate <= spec.gate and not tool.held and spec.has_tool(name)
        }
        tiers = TIERS[: TIERS.index(tier) + 1]
        self._in_tier = {name: None for name, it in self._permitted.items() if it.tier in tiers}
