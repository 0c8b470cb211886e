"""Reads a server's lists, page by page."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import msgspec
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types import METHOD_NOT_FOUND
from pydantic import ValidationError

from ferrule.config.files import Warn
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.mcpclient.definitions import Definitions, PromptDefinition, ToolDefinition
from ferrule.mcpclient.limits import MAX_KEPT_BYTES, MAX_VALUES, count_values

MAX_PAGES = 1_000
MAX_ENTRIES = 20_000

D = TypeVar("D", ToolDefinition, PromptDefinition)


def as_json(model: Any) -> Json:
    return dict(model.model_dump(by_alias=True, exclude_none=True))


async def collect(fetch: Callable[..., Awaitable[Any]], field: str, warn: Warn) -> list[Json]:
    """All pages of one list. If it goes wrong after the first, what was collected is kept."""
    entries: list[Json] = []
    cursor, cursors = None, set[str]()
    size = values = 0
    while len(cursors) < MAX_PAGES and len(entries) < MAX_ENTRIES:
        try:
            page = await fetch(cursor=cursor)
        except (ConnectionClosedError, SessionNotFoundError):
            raise
        except (MCPError, ValidationError) as error:
            if cursor is None and getattr(error, "code", None) == METHOD_NOT_FOUND:
                return []
            if cursor is None and field == "tools":
                raise
            warn(f"its list of {field} broke off after {len(entries):,}: {one_line(str(error))}.")
            return entries
        listed = list(map(as_json, getattr(page, field)))
        encoded = msgspec.json.encode(listed)
        size, values = size + len(encoded), values + count_values(encoded)
        if entries and (size > MAX_KEPT_BYTES or values > MAX_VALUES):
            break
        entries += listed
        if not (cursor := page.next_cursor):
            return entries
        if cursor in cursors:
            break
        cursors.add(cursor)
    warn(
        f"its list of {field} does not end, so it is cut (the limits are {MAX_PAGES:,} pages, "
        f"{MAX_ENTRIES:,} entries, and the size of one message)."
    )
    return entries[:MAX_ENTRIES]


async def list_definitions(client: Client, hide: Callable[[str], str], warn: Warn) -> Definitions:
    """Tools are asked for even if they are not announced, which small servers forget to do."""
    offers = client.server_capabilities
    unlikely = offers.tools is None and (offers.prompts or offers.resources)
    tools = [] if unlikely else await collect(client.list_tools, "tools", warn)
    prompts = await collect(client.list_prompts, "prompts", warn) if offers.prompts else []

    def by_name(entries: Iterable[Json], define: Callable[[Json], D]) -> dict[str, D]:
        found: dict[str, D] = {}
        for entry in entries:
            try:
                item = define(entry | {"description": hide(entry.get("description", ""))})
                if found.setdefault(item.name, item).digest != item.digest:
                    raise ValueError("an earlier one has that name")
            except ValueError as error:
                warn(f"{one_line(entry['name'], 80)} is skipped: {error}.")
        return found

    return Definitions(
        by_name(tools, ToolDefinition.of),
        by_name(prompts, PromptDefinition.of),
        hide(client.instructions or ""),
        offers.resources is not None,
    )
