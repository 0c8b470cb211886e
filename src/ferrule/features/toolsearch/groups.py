"""The line of the system prompt that tells what can be searched for."""

from collections import defaultdict
from collections.abc import Iterable

from ferrule.contracts.tools import Tier, Tool
from ferrule.search.budget import wire_size

GROUP_BYTES: dict[Tier, int] = {"tiny": 200, "lean": 400, "full": 1_000}
SMALL_GROUP = 7

_HEAD = "More tools, via search_tools: "


def groups_line(unsent: Iterable[Tool], tier: Tier) -> str:
    """Names as many groups as fit, and then the tools of small groups while there is room.

    First come the tools that only the user's own turns have, such as those that install a
    capability, and then the user's servers and scripts.
    """
    groups: defaultdict[str, list[Tool]] = defaultdict(list)
    for tool in sorted(unsent, key=lambda tool: (not tool.foreground, tool.tier != "if_room")):
        groups[tool.group or tool.name].append(tool)
    own = [group for group, tools in groups.items() if tools[0].foreground]
    wishes = [(max(own, key=lambda group: len(groups[group])), True)] if own else []
    wishes += [(group, spelt) for spelt in (False, True) for group in groups]
    room = GROUP_BYTES[tier] - wire_size(_HEAD) - len("1,000 more")
    shown: dict[str, str] = {}
    for group, spelt in wishes:
        text = _spelt(group, groups[group]) if spelt else shown.get(group, group)
        cost = wire_size(text) - (wire_size(shown[group]) if group in shown else -len(", "))
        if cost <= room:
            shown[group] = text
            room -= cost
    rest = [f"{len(groups) - len(shown):,} more"] if len(shown) < len(groups) else []
    return _HEAD + ", ".join([*shown.values(), *rest]) if groups else ""


def _spelt(group: str, tools: list[Tool]) -> str:
    small = len(tools) <= SMALL_GROUP
    return ", ".join(tool.name for tool in tools) if small else f"{group} ({len(tools)})"
