"""Reads a server's lists, page by page."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import msgspec

from ferrule.config.files import Warn
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.contracts.text import one_line
from ferrule.mcpclient import shapes
from ferrule.mcpclient.client import Client
from ferrule.mcpclient.definitions import Definitions, PromptDefinition, ToolDefinition
from ferrule.mcpclient.limits import MAX_KEPT_BYTES, MAX_VALUES, count_values
from ferrule.mcpclient.peer import RpcError
from ferrule.mcpclient.protocol import METHOD_NOT_FOUND
from ferrule.mcpclient.routing import marked_arguments

MAX_PAGES = 1_000
MAX_ENTRIES = 20_000

D = TypeVar("D", ToolDefinition, PromptDefinition)


async def collect(client: Client, key: str, warn: Warn) -> list[Json]:
    """All pages of one list. If it goes wrong after the first, what was collected is kept."""
    method = "resources/templates/list" if key == "resourceTemplates" else f"{key}/list"
    entries: list[Json] = []
    cursor, cursors = None, set[str]()
    size = values = 0
    while len(cursors) < MAX_PAGES and len(entries) < MAX_ENTRIES:
        try:
            page = await client.request(method, {"cursor": cursor} if cursor else {})
            listed = _well_formed(key, shapes.members(page, key), warn)
        except (RpcError, msgspec.ValidationError) as error:
            if cursor is None and getattr(error, "code", None) == METHOD_NOT_FOUND:
                return []
            if cursor is None and key == "tools":
                raise
            warn(f"its list of {key} broke off after {len(entries):,}: {one_line(str(error))}.")
            return entries
        encoded = msgspec.json.encode(listed)
        size, values = size + len(encoded), values + count_values(encoded)
        if entries and (size > MAX_KEPT_BYTES or values > MAX_VALUES):
            break
        entries += listed
        if not (cursor := page.get("nextCursor")):
            return entries
        if str(cursor) in cursors:
            break
        cursors.add(str(cursor))
    warn(
        f"its list of {key} does not end, so it is cut (the limits are {MAX_PAGES:,} pages, "
        f"{MAX_ENTRIES:,} entries, and the size of one message)."
    )
    return entries[:MAX_ENTRIES]


async def list_definitions(client: Client, hide: Callable[[str], str], warn: Warn) -> Definitions:
    """Tools are asked for even if they are not announced, which small servers forget to do."""
    offers = client.greeting.offers
    unlikely = not offers("tools") and (offers("prompts") or offers("resources"))
    tools = [] if unlikely else await collect(client, "tools", warn)
    prompts = await collect(client, "prompts", warn) if offers("prompts") else []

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

    def tool(entry: Json) -> ToolDefinition:
        # Arguments are always an object, so servers leave that out, as with `oneOf` at the top.
        schema = {"type": "object", **table(entry, "inputSchema")}
        if schema["type"] not in ("object", None):
            raise ValueError("its arguments are not an object")
        definition = ToolDefinition.of(entry | {"inputSchema": schema})
        if client.is_stateless:
            marked_arguments(schema)
        return definition

    return Definitions(
        by_name(tools, tool),
        by_name(prompts, PromptDefinition.of),
        hide(client.greeting.instructions or ""),
        offers("resources"),
    )


def _well_formed(key: str, members: list[Any], warn: Warn) -> list[Json]:
    kept = []
    for member in members:
        try:
            kept.append(shapes.listed(key, member))
        except msgspec.ValidationError as error:
            name = one_line(str(table(member).get("name", "An entry with no name")), 80)
            warn(f"{name} is skipped, because it is malformed ({one_line(str(error), 160)}).")
    return kept
