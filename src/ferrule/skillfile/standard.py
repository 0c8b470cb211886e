"""What the Agent Skills specification demands of a `SKILL.md`."""

import unicodedata
from collections.abc import Iterator

from ferrule.skillfile.skill import SkillFile

LONGEST = {"name": 64, "description": 1_024, "compatibility": 500}
NAME_RULE = "up to 64 lower-case letters and digits, with single hyphens between them"


def is_valid_name(name: str) -> bool:
    words = name.split("-")
    return len(name) <= LONGEST["name"] and name == name.lower() and all(map(str.isalnum, words))


def breaches(skill: SkillFile, folder: str) -> Iterator[tuple[str, str, str]]:
    """Each with its key, what is wrong, and the fix."""
    name, folder = (unicodedata.normalize("NFKC", it) for it in (skill.name, folder))
    if not name:
        yield "name", "it has no name, which other agents require", f"Add `name: {folder}`"
    elif not is_valid_name(name):
        yield "name", f"the name {name!r} is not valid", f"Use {NAME_RULE}"
    elif name != folder:
        yield "name", f"the name {name!r} is not that of its folder", f"Write `name: {folder}`"
    if not skill.text("description"):
        yield "description", "it has no description", "Say what it does, and when to use it"
    for key in ("description", "compatibility"):
        if (size := len(skill.text(key))) > LONGEST[key]:
            yield key, f"its {key} has {size:,} characters", f"Shorten it to {LONGEST[key]:,}"
