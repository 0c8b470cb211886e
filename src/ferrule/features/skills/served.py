"""Loads a skill from an MCP server. It is a stranger's text, so nothing in it is run or filled."""

import json

from ferrule.config.files import decode_text
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.served import ServedSkill
from ferrule.search.budget import shortened
from ferrule.skillfile.frontmatter import as_json
from ferrule.skillfile.skill import MANIFEST, SkillFile, parse_skill


def as_listed(skill: ServedSkill) -> SkillFile:
    """What the server's list says of it, which is all but the body."""
    return parse_skill(f"---\n{json.dumps(skill.frontmatter, ensure_ascii=False)}\n---\n", skill.id)


async def text_of(skill: ServedSkill, name: str = "") -> str:
    """The body, or else one of its files, or the list of a folder."""
    name = name.removeprefix("./").rstrip("/")
    if not name:
        return await _body(skill)
    if name in skill.files:
        return decode_text(await skill.read(name), name)
    if within := [it for it in skill.files if it.startswith(f"{name}/")]:
        return "\n".join(within)
    known = shortened(", ".join(skill.files), 2_000)
    raise FerruleError(f"The skill {skill.id} has no file {name}. Its files: {known}.")


def instructions(skill: ServedSkill, text: str, size: int) -> str:
    parts = [f"The skill {skill.id} comes from the MCP server {skill.server}. It says:", text]
    if others := shortened(", ".join(it for it in skill.files if it != MANIFEST), size // 8):
        parts.append(f"Its files (not on disk; read one with load_skill and its path): {others}")
    return "\n\n".join(parts)


async def _body(skill: ServedSkill) -> str:
    text = decode_text(await skill.read(MANIFEST), MANIFEST)
    file = parse_skill(text, skill.id)
    if as_json(text) != skill.frontmatter and file.fields != as_listed(skill).fields:
        raise FerruleError(f"{skill.id} is not used: its frontmatter is not the approved one.")
    return file.body or file.description
