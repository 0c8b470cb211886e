"""Finds the skills that a prompt asks for by name."""

import re

from ferrule.features.skills.snapshot import Skill, SkillSnapshot

CANDIDATES = 3
"""So many skills are loaded or named for one prompt."""


def named_in(
    snapshot: SkillSnapshot, text: str, typed: str, *, by_user: bool
) -> list[tuple[Skill, str]]:
    """The skills that a prompt names, each with its arguments."""
    name, _, rest = " ".join(typed.split(maxsplit=1)).partition(" ")
    # A plugin's skill may have been typed by its plain name, which a command can have too.
    asked = re.match(r"Use the skill (\S+:\S+?)(: |\.$)", text) if name else None
    name = asked[1] if asked else name.removeprefix("/")
    invoked = snapshot.all.skills.get(name) or snapshot.all.by_label.get(name)
    if invoked and invoked.has_slash:
        return [(invoked, rest)]
    named = {}
    for word in re.finditer(r"(?<![\w$\\])\$(\w[\w.:-]*)", text):
        name = word[1].rstrip(".:-")
        # `$PATH` and `$1` are the shell's, whatever skills there are.
        skill = snapshot.all.skills.get(name) if name.isupper() else snapshot.all.find(name)
        allowed = skill and (by_user or skill.traits.model_invocable)
        if skill and allowed and skill.traits.user_invocable and not name.isdigit():
            arguments = text[word.end() :] if word.start() == 0 else text
            named[skill.id] = (skill, arguments.strip())
    return list(named.values())
