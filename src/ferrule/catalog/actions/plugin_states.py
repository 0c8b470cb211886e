"""What a project has switched on of a plugin: its hooks, and its servers' tools."""

from ferrule.catalog.plugins.servers import server_name
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types.decisions import Answers, Decision
from ferrule.catalog.types.parts import Contents, plugin_of, tally, usable
from ferrule.catalog.types.reports import HookState, hook_lines
from ferrule.contracts.advice import advice
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.errors import Conflict, NotFound
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.text import count

_CHOICES = (Choice("y", "Let them run"), Choice("n", "Keep them off"))
_MOST_NAMED = 5


def hook_state(entry: CatalogEntry, given: Assignment | None) -> HookState:
    if not entry.contents.hooks:
        return ""
    return "on" if given and given.hooks == entry.hash else "off"


async def accepted_hooks(
    entry: CatalogEntry, before: Assignment | None, wanted: bool | None, answers: Answers
) -> str:
    """Asks about a plugin's hooks if need be. Gives the hash that pins them, or nothing."""
    if wanted is False or not (state := hook_state(entry, before)):
        return ""
    if state == "off" and (await answers.to(about_hooks(entry.id, entry.contents))).choice != "y":
        return ""
    return entry.hash


def about_hooks(name: str, contents: Contents) -> Decision:
    hooks = usable(contents.parts, "hook")
    title = f"Let the plugin {name} run {count(len(hooks), 'hook')}?"
    shown = TextBlock("\n".join(hook_lines(hooks)))
    return Decision("hooks", name, Question("approval", title, (shown,), _CHOICES, user_only=True))


def server_ids(entry: CatalogEntry) -> list[str]:
    return [f"{entry.id}:{name}" for name in entry.contents.servers]


def whole_id(tables: ProjectTransaction, name: str) -> str:
    """A plugin's server is `PLUGIN:NAME`, and plain `NAME` where that is clear."""
    if ":" in name:
        owner, _, part = name.partition(":")
        plugin, part = tables.holder(owner).entry(owner), server_name(part)
        if part not in plugin.contents.servers:
            faults = (it for it in plugin.contents.parts if (it.kind, it.name) == ("server", part))
            if fault := next(faults, None):
                raise Conflict(f"id: {name} cannot be used: {fault.problem}.")
            known = ", ".join(plugin.contents.servers) or "none"
            raise NotFound(f"id: {owner} has no server {part[:100]!r}. Its servers: {known}.")
        return f"{owner}:{part}"
    if tables.versions(name):
        return name
    holders = ((tables.holder(it), it) for it in tables.ids())
    plugins = [at.entry(it) for at, it in holders if (own := at.assignment(it)) and own.active]
    found = [
        f"{it.id}:{server_name(name)}" for it in plugins if server_name(name) in it.contents.servers
    ]
    if len(found) > 1:
        raise Conflict(f"id: several plugins have a server {name}. Name one: {', '.join(found)}.")
    return found[0] if found else name


def refuse_part(name: str) -> None:
    if ":" in name:
        raise Conflict(
            f"id: {name} is a part of a plugin. Give the plugin's id, {plugin_of(name)}."
        )


def in_words(tables: ProjectTransaction, entry: CatalogEntry) -> str:
    """What it holds, and what of that is not running yet."""
    parts = entry.contents.parts
    is_usable = any(not it.problem for it in parts)
    said = [f"It is ready in {tables.where}." if is_usable else "None of it can be used here."]
    said.append(f"It has {tally(parts)}.")
    if hook_state(entry, tables.assignment(entry.id)) == "off":
        how = advice(
            f"`ferrule capability assign {entry.id}`",
            web="tick Hooks run under Skills & tools",
            terminal=f"open {entry.id} under Installed",
        )
        said.append(f"Its hooks are off until you accept them: {how}.")
    waiting = [it.name for it in usable(parts, "server") if not tables.own(f"{entry.id}:{it.name}")]
    if waiting:
        how = advice(
            f"as with `ferrule capability assign {entry.id}:{waiting[0]}`",
            web="with Grant tools under Skills & tools",
            terminal="with Grant a server under Installed",
        )
        said.append(f"A server starts when you grant its tools, {how}.")
    if faults := list(dict.fromkeys(it.label for it in parts if it.problem)):
        more = f" and {len(faults) - _MOST_NAMED} more" if len(faults) > _MOST_NAMED else ""
        said.append(f"Not usable: {', '.join(faults[:_MOST_NAMED])}{more}.")
    return " ".join(said)
