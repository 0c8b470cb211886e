"""Which tools exist, which may be called, and whose schemas the request carries."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec

from ferrule.contracts.extension import Extension
from ferrule.contracts.models import ModelInfo
from ferrule.contracts.tools import TIERS, Tool, ToolSpec

_SPEC_WRAPPING = 80
_MOST_ADDED = 48_000


def spec_size(spec: ToolSpec) -> int:
    return len(msgspec.json.encode((spec.name, spec.description, spec.schema))) + _SPEC_WRAPPING


class ToolTable:
    """Offered tools keep their order and new ones go last, so that a server's cache holds."""

    def __init__(
        self,
        extensions: Sequence[Extension],
        model: Callable[[], ModelInfo],
        gate: Callable[[], int],
        offered: Iterable[str],
    ) -> None:
        self.foreground = True
        self._extensions = extensions
        self._model = model
        self._gate = gate
        self._offered = dict.fromkeys(offered)
        self._spare: set[str] = set()
        self._lists: list[Sequence[Tool]] = []
        self._limits: object = None
        self._by_any_name: dict[str, Tool] = {}
        self._permitted: dict[str, Tool] = {}

    def permitted(self) -> Mapping[str, Tool]:
        self._refresh()
        return self._permitted

    def known(self) -> Sequence[Tool]:
        self._refresh()
        return list(self._by_any_name.values())

    def find(self, name: str) -> Tool | None:
        """Any tool by its name, label or alias, including those that may not run now."""
        self._refresh()
        return self._by_any_name.get(name)

    def offered(self) -> Sequence[str]:
        permitted = self.permitted()
        return [name for name in self._offered if name in permitted]

    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(self._spec(name) for name in self.offered())

    def offer(self, names: Iterable[str]) -> list[str]:
        """At the cap, the oldest added schemas give way, or searching would stop working."""
        offered = self.offered()
        wanted = [name for name in dict.fromkeys(names) if name in self._permitted]
        cap = min(self._model().share(0.15), _MOST_ADDED)
        room, fitting = cap, []
        for name in wanted:
            size = 0 if self._standing(name) else self._size(name)
            if size <= room:
                room -= size
                fitting.append(name)
        if any(name not in self._offered for name in fitting):
            for name in reversed(offered):
                if not self._standing(name) and name not in fitting:
                    room -= self._size(name)
                    if room < 0:
                        del self._offered[name]
        self._offered.update(dict.fromkeys(fitting))
        return fitting

    def spare_tools(self, room: int) -> list[str]:
        """The MCP and script tools that fit in this many bytes, small groups first."""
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

    def add_spare(self, names: Sequence[str]) -> None:
        self._spare.update(names)
        self._offered.update(dict.fromkeys(names))

    def tier_specs(self) -> tuple[ToolSpec, ...]:
        return tuple(self._spec(name) for name in self.offered() if self._in_tier(name))

    def drop_unused(self, used: Iterable[str]) -> None:
        keep = set(used)
        self._offered = {n: None for n in self.offered() if n in keep or self._standing(n)}

    def reset(self) -> None:
        """Starts over for another model."""
        self._offered, self._spare, self._limits = {}, set(), None

    def _standing(self, name: str) -> bool:
        return name in self._spare or self._in_tier(name)

    def _in_tier(self, name: str) -> bool:
        return self._permitted[name].tier in TIERS[: TIERS.index(self._model().tier) + 1]

    def _spec(self, name: str) -> ToolSpec:
        tool = self._permitted[name]
        return tool.brief if tool.brief and self._model().tier == "tiny" else tool

    def _size(self, name: str) -> int:
        return spec_size(self._spec(name))

    def _refresh(self) -> None:
        lists = [extension.tools() for extension in self._extensions]
        gate = self._gate()
        limits = (gate, self.foreground, self._model().tier)
        if limits == self._limits and lists == self._lists:
            return
        self._lists, self._limits = lists, limits
        tools: dict[str, Tool] = {}
        for tool in (tool for listed in lists for tool in listed):
            if self.foreground or not tool.foreground:
                tools.setdefault(tool.name, tool)
        others = {n: tool for tool in tools.values() for n in (tool.label, *tool.aliases) if n}
        self._by_any_name = others | tools
        self._permitted = {n: t for n, t in tools.items() if t.gate <= gate and not t.held}
        self._offered.update((name, None) for name in self._permitted if self._in_tier(name))
