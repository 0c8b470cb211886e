"""Skills as people are shown them."""

from collections.abc import Sequence

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.text import encodable, one_line
from ferrule.features.skills import content
from ferrule.features.skills.snapshot import Skill

NO_SKILLS = "No skills. Add one as .agents/skills/ID/SKILL.md, or install one with /capabilities."
MAX_ROWS = 200


def table(skills: Sequence[Skill]) -> list[Block]:
    if not skills:
        return [TextBlock(NO_SKILLS)]
    rows = tuple((s.id, s.file.root.source, one_line(s.description)) for s in skills[:MAX_ROWS])
    blocks: list[Block] = [TableBlock(("id", "source", "description"), rows)]
    if rest := len(skills) - len(rows):
        blocks.append(TextBlock(f"{rest:,} more. Search them with /skills WORDS."))
    return blocks


def files_and_body(skill: Skill) -> tuple[list[str], str]:
    """Of a server's skill, nothing is fetched to show it."""
    if skill.served:
        others = [it for it in skill.served.files if it != "SKILL.md"]
        return others, f"Its body is fetched from {skill.served.server} when it is loaded."
    return content.resources(skill), content.body(skill)


def details(skill: Skill) -> list[Block]:
    traits, (files, body) = skill.traits, files_and_body(skill)
    seen_by = {"the model": traits.model_invocable, "slash commands": traits.user_invocable}
    facts = {
        "Name": traits.name if traits.name != skill.id else "",
        "File": f"{skill.file.path} ({skill.file.root.source})",
        "Paths": ", ".join(traits.paths),
        "Resources": ", ".join(files),
        "Hidden from": " and ".join(who for who, sees in seen_by.items() if not sees),
    }
    lines = [f"{skill.id}: {skill.description}", *(f"{k}: {v}" for k, v in facts.items() if v)]
    return [TextBlock(encodable("\n".join(lines))), TextBlock(body, "markdown")]
