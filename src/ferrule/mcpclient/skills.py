"""The wire types of the Skills over MCP extension (SEP-2640), for both of its sides."""

import hashlib
from typing import Literal

from msgspec import Struct

from ferrule.contracts.messages import Json

EXTENSION = "io.modelcontextprotocol/skills"
LIST = "skills/list"
GET = "skills/get"
READ_DIRECTORY = "resources/directory/read"
DIRECTORY_TYPE = "inode/directory"

MAX_FILES = 512
MAX_BYTES = 16 << 20
"""Of one skill. Every host takes this much, and none need take more."""


class SkillResource(Struct, frozen=True):
    uri: str
    digest: str
    size: int

    @classmethod
    def of(cls, uri: str, content: bytes) -> "SkillResource":
        return cls(uri, f"sha256:{hashlib.sha256(content).hexdigest()}", len(content))


class SkillEntry(Struct, frozen=True):
    """A member of `skills/list`, and the `skill` of `skills/get`."""

    uri: str
    """Of its `SKILL.md`, in a folder that has the name which the frontmatter gives."""
    frontmatter: Json
    resources: tuple[SkillResource, ...] | Literal["dynamic"]
    """Every file, `SKILL.md` included."""
