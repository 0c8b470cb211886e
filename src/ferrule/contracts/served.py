"""A skill that an MCP server holds, as the skills feature sees it."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from ferrule.contracts.messages import Json


class ServedSkill(Struct, frozen=True):
    id: str
    """`mcp:SERVER:NAME`, so that it shadows no other skill."""
    server: str
    uri: str
    frontmatter: Json
    files: tuple[str, ...]
    """From its folder, `SKILL.md` included."""
    digest: str
    """Of all that the user has approved."""
    read: Callable[[str], Awaitable[bytes]]
    """Fetches one of its files. Raises `FerruleError` unless that is as it was approved."""
