"""What the user is told and asked about a server."""

import shlex
from collections.abc import Sequence

from msgspec import Struct

from ferrule.catalog.storage.grants import Grant, Held
from ferrule.contracts.advice import Fix
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.text import count, one_line
from ferrule.features.mcp.reach import ServerReach
from ferrule.features.mcp.sources import ServerSource
from ferrule.mcpclient import Definitions, describe
from ferrule.mcpclient.review import what_runs

_CHOICES = (Choice("y", "Approve"), Choice("n", "Keep it held"))


class ServerState(Struct, frozen=True, kw_only=True):
    source: ServerSource
    trusted: bool
    fault: str
    grant: Grant
    outdated: bool
    """There is an approval, but for another entry of this name."""
    live: Definitions | None
    missing: list[str]
    """The keys that a synced server waits for."""
    held: Held
    """Of what it offers now, or else of what it offered last."""

    @property
    def name(self) -> str:
        return self.source.name


def approval(name: str) -> Fix:
    return Fix("command", "mcp approve", shlex.quote(name))


def approve_command(name: str) -> str:
    return f"ferrule mcp approve {shlex.quote(name)}"


def not_granted(source: ServerSource, tool: str) -> str:
    """Why a tool cannot be used, and how to grant it without losing the other grants."""
    if not source.assigned:
        return f"it is not granted. Add it to the allowTools of {source.name} ({source.origin})."
    kept = [f"{name}:{permission}" for name, permission in source.assigned.allow.items()]
    words = ("assign", source.name, "--allow-tools", ",".join([*kept, tool]))
    return f"it is not granted. Run `ferrule capability {shlex.join(words)}`."


def concerns(server: ServerState) -> list[str]:
    """Each thing that is held or wrong, with the command that changes it."""
    about, run = f"MCP server {server.name}", f"Run {approval(server.name)}."
    if server.source.entry.disabled:
        return []
    if not server.trusted:
        return [f"{about} is held: {server.source.origin} is not trusted. Run {Fix('trust')}."]
    if server.fault:
        return [server.fault]
    if server.grant.approved is None:
        why = "its entry has changed" if server.outdated else "it is not approved yet"
        return [f"{about} is held: {why}. {run}"]
    if server.missing:
        store = Fix("command", "secret set", server.missing[0])
        return [f"{about} waits for {', '.join(server.missing)}. Export it, or run {store}."]
    if server.grant.awaited is not None:
        unlike = server.grant.unlike_awaited(server.live) if server.live else []
        return [f"{about} is held: its {few(unlike)} differs from the locked hash. {run}"] * bool(
            unlike
        )
    held, found = server.held, []
    if held.items:
        found.append(f"{about} has changed, so this is held: {few(held.items)}. {run}")
    if held.ungranted:
        found.append(
            f"{about} has added tools that are not granted: {few(held.ungranted)}. "
            f"Use {Fix('capability', 'assign', server.name, '--allow-tools ...')}."
        )
    grant = server.grant
    if grant.allow == {} and grant.approved and grant.approved.tools and not grant.explicit:
        found.append(
            f"{about} has no granted tool. Grant some with "
            f"{Fix('capability', 'assign', server.name, '--allow-tools ...')}: "
            f"{few(list(grant.approved.tools))}."
        )
    if server.live and (
        absent := [n for n in server.source.allow or () if n not in server.live.tools]
    ):
        found.append(f"{about} lacks tools that are allowed by name: {few(absent)}.")
    return found


def held_together(names: Sequence[str], untrusted: bool) -> str:
    """One line for several servers that are held for the same reason."""
    why = "their files are not trusted" if untrusted else "they are not approved yet"
    fix = Fix("trust") if untrusted else f"{approval(names[0])}, and so on"
    shown = one_line(", ".join(names), 400)
    return f"{count(len(names), 'MCP server')} are held, since {why}: {shown}. Run {fix}."


def question(server: ServerState, reach: ServerReach) -> Question | None:
    """What there is to approve, once it has been connected."""
    if server.live is None or (server.grant.approved is not None and not server.held.items):
        return None
    if server.grant.approved is not None:
        title = f"MCP server {server.name} has changed. Approve the changes?"
        return Question("approval", title, server.held.blocks, _CHOICES, user_only=True)
    origin = TextBlock(f"{server.name} ({server.source.origin}): {what_runs(server.source.shown)}")
    blocks, choices = [origin, *describe(server.held.after)], list(_CHOICES)
    blocks += [TextBlock(reach.in_words())] if server.source.entry.command else []
    if reach.is_unconfined and reach.can_confine:
        blocks.append(TextBlock(f"If you confine it: {reach.in_words(reach.proposal)}"))
        choices.insert(1, Choice("c", "Approve and confine it"))
    title = f"Approve MCP server {server.name}, with {count(len(server.held.after.tools), 'tool')}?"
    return Question("approval", title, tuple(blocks), tuple(choices), user_only=True)


def few(names: Sequence[object]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(one_line(str(name), 80) for name in names[:5]) + more
