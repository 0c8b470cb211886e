"""The line of the system prompt that tells what can be searched for."""

from collections import defaultdict
from collections.abc import Iterable

from ferrule.contracts.tools import Tier, Tool
from ferrule.search.budget import wire_size

GROUP_BYTES: dict[Tier, int] = {"tiny": 200, "lean": 400, "full": 1_000}
SMALL_GROUP = 7

_HEAD = "More tools, via search_tools: "


def groups_line(unsent: Iterable[Tool], tier: Tier) -> str:
    """Names as many groups as fit, and then the tools of small groups while there is room."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for tool in unsent:
        groups[tool.group or tool.name].append(tool.name)
    room = GROUP_BYTES[tier] - wire_size(_HEAD) - len(", 1,000 more")
    shown: dict[str, str] = {}
    for group in groups:
        if (cost := wire_size(group) + 2) <= room:
            shown[group] = group
            room -= cost
    # Names that share a start cost least for what they tell, so the larger groups go first.
    for group in sorted(shown, key=lambda group: -len(groups[group])):
        names = groups[group]
        text = ", ".join(names) if len(names) <= SMALL_GROUP else f"{group} ({len(names)})"
        if (cost := wire_size(text) - wire_size(group)) <= room:
            shown[group] = text
            room -= cost
    rest = [f"{len(groups) - len(shown):,} more"] if len(shown) < len(groups) else []
    return _HEAD + ", ".join([*shown.values(), *rest]) if groups else ""
