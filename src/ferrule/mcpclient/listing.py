"""Reads a server's lists, page by page."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec

from ferrule.config.files import Warn
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.contracts.text import one_line
from ferrule.mcpclient import shapes, skills
from ferrule.mcpclient.client import Client
from ferrule.mcpclient.definitions import (
    Definitions,
    PromptDefinition,
    SkillDefinition,
    ToolDefinition,
    digest,
)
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
    has_skills = skills.EXTENSION in table(client.greeting.capabilities, "extensions")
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
        _skills(await collect(client, "skills", warn), warn) if has_skills else {},
    )


def _skills(entries: list[Json], warn: Warn) -> dict[str, SkillDefinition]:
    """By name. Those that share one go by their whole path."""
    found = {}
    for entry in entries:
        try:
            found[entry["uri"]] = _skill(msgspec.convert(entry, skills.SkillEntry))
        except ValueError as error:
            warn(f"the skill {one_line(entry['uri'])} is skipped: {error}.")
    uses = Counter(it.frontmatter["name"] for it in found.values())

    def name(uri: str, own: str) -> str:
        path = own if uses[own] == 1 else uri.removeprefix("skill://").removesuffix("/SKILL.md")
        return re.sub(r"[^\w.-]+", ":", path)

    return {name(uri, it.frontmatter["name"]): it for uri, it in found.items()}


def _skill(entry: skills.SkillEntry) -> SkillDefinition:
    if entry.resources == "dynamic":
        raise ValueError("it has no digests, so no approval could hold for its content")
    folder, name = entry.uri.removesuffix("SKILL.md"), entry.frontmatter.get("name")
    if not (isinstance(name, str) and isinstance(entry.frontmatter.get("description"), str)):
        raise ValueError("it needs a name and a description")
    if not unquote(folder).endswith(f"/{name}/") or len(name) > 100:
        raise ValueError("its address does not end in its name and SKILL.md")
    files = {it.uri.removeprefix(folder): (it.digest, it.size) for it in entry.resources}
    is_inside = all(it.uri.startswith(folder) and "/../" not in it.uri for it in entry.resources)
    if "SKILL.md" not in files or not is_inside:
        raise ValueError("its files must lie in its folder, and include SKILL.md")
    if len(files) > skills.MAX_FILES or sum(size for _, size in files.values()) > skills.MAX_BYTES:
        raise ValueError(f"it is past {skills.MAX_FILES} files or {skills.MAX_BYTES >> 20} MiB")
    told = (entry.uri, entry.frontmatter, files)
    return SkillDefinition(*told, digest(dict(enumerate(told))))


def _well_formed(key: str, members: list[Any], warn: Warn) -> list[Json]:
    kept = []
    for member in members:
        try:
            if key == "skills":
                kept.append(msgspec.to_builtins(msgspec.convert(member, skills.SkillEntry)))
            else:
                kept.append(shapes.listed(key, member))
        except msgspec.ValidationError as error:
            name = one_line(
                str(table(member).get("name") or table(member).get("uri", "An entry with no name")),
                80,
            )
            warn(f"{name} is skipped, because it is malformed ({one_line(str(error), 160)}).")
    return kept
