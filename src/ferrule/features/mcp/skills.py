"""A server's approved skills (SEP-2640). A file is fetched when it is needed, and then verified."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.plain_json import objects
from ferrule.contracts.served import ServedSkill
from ferrule.features.mcp.server import McpServer
from ferrule.mcpclient import OfferedItem
from ferrule.mcpclient.definitions import SkillDefinition
from ferrule.mcpclient.skills import SkillResource


def served_skills(server: McpServer) -> Iterator[ServedSkill]:
    for name, it in server.usable.skills.items():
        files, read = tuple(map(unquote, it.files)), partial(_read, server, name, it)
        skill_id = "_".join(f"mcp:{server.name}:{name}".split())
        yield ServedSkill(skill_id, server.name, it.uri, it.frontmatter, files, it.digest, read)


async def _read(server: McpServer, name: str, skill: SkillDefinition, path: str) -> bytes:
    written = next(it for it in skill.files if unquote(it) == path)
    uri = skill.uri.removesuffix("SKILL.md") + written
    result = await server.use(
        OfferedItem("skill", name), lambda it: it.request("resources/read", {"uri": uri})
    )
    for found in objects(result.get("contents")):
        with suppress(ValueError, TypeError):
            text = found.get("text")
            data = (
                text.encode() if isinstance(text, str) else base64.b64decode(found.get("blob", 0))
            )
            if SkillResource.of(uri, data) == SkillResource(uri, *skill.files[written]):
                return data
    raise FerruleError(
        f"MCP server {server.name} sent a {path} that is not the one which was approved, so it is "
        f"not used. If the skill has changed, review it with `{server.approve_command}`."
    )
