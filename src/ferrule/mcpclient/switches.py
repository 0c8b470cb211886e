"""Keeps off the servers that another agent's user has switched off there."""

from collections.abc import Mapping

from msgspec.structs import replace

from ferrule.config.other_agents import Agent
from ferrule.config.places import Places
from ferrule.config.switched_off import ServerSwitches
from ferrule.mcpclient.entry import ServerEntry


def with_switches(
    entries: Mapping[str, ServerEntry], places: Places, agent: Agent, *, project: bool
) -> dict[str, ServerEntry]:
    """Disables those that are switched off in another of the agent's files."""
    if not entries:
        return {}
    is_off = ServerSwitches(places, agent, project=project).is_off
    return {
        name: replace(it, disabled=True) if is_off(name, (it.command, *it.args), it.url) else it
        for name, it in entries.items()
    }
