"""Names skills to the model within a number of bytes."""

from collections.abc import Sequence

from ferrule.contracts.models import HINT_BYTES, LISTING_BYTES
from ferrule.contracts.tools import Tier
from ferrule.features.skills.snapshot import Skill
from ferrule.search.budget import shortened, wire_size

MAX_LISTED = 96
NOTE_FRAME = 60
"""Bytes left for the markup around a note."""

_MIN_DESCRIPTION = 60
_MAX_DESCRIPTION: dict[Tier, int] = {"tiny": 120, "lean": 250, "full": 1_024}


def listing(skills: Sequence[Skill], tier: Tier) -> tuple[str, list[str]]:
    """The system prompt's section, and the ids in it."""
    head = "Skills (before a task that one fits, call load_skill with its id):"
    tail = "{:,} more: search with list_skills."
    room = LISTING_BYTES[tier] - wire_size(head + tail) - 16
    lines = _lines(skills[:MAX_LISTED], room, tier)
    rest = [tail.format(len(skills) - len(lines))] if len(lines) < len(skills) else []
    return "\n".join([head, *lines, *rest]), [skill.id for skill in skills[: len(lines)]]


def hint(head: str, skills: Sequence[Skill], tier: Tier) -> tuple[str, list[str]]:
    """A note that names a few skills, and the ids in it."""
    lines = _lines(skills, HINT_BYTES[tier] - NOTE_FRAME - wire_size(head), tier)
    return "\n".join([head, *lines]), [skill.id for skill in skills[: len(lines)]]


def line(skill: Skill, size: int) -> str:
    description = shortened(skill.description, size)
    return f"- {skill.id}: {description}" if description else f"- {skill.id}"


def _lines(skills: Sequence[Skill], room: int, tier: Tier) -> list[str]:
    """Ids first, since any can be loaded. Descriptions share what is left, from the top."""
    named = []
    for skill in skills:
        # In the tiny tier each id is sent again, in the enum of `load_skill`.
        cost = wire_size(f"- {skill.id}\n") + (wire_size(skill.id) + 4 if tier == "tiny" else 0)
        if cost > room:
            break
        named.append(skill)
        room -= cost
    needs = [min(wire_size(skill.description), _MAX_DESCRIPTION[tier]) + 2 for skill in named]
    share = _MAX_DESCRIPTION[tier] + 2
    while share > _MIN_DESCRIPTION and sum(min(need, share) for need in needs) > room:
        share -= 8
    lines = []
    for skill, need in zip(named, needs, strict=True):
        size = min(need, share) if min(need, share) <= room else 0
        room -= size
        lines.append(line(skill, size - 2))
    return lines
