"""Other agents' connections to the gateway, for the command line, the web UI and `doctor`."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.app.project import Project
from ferrule.catalog.connect.links import Links, connected_files
from ferrule.catalog.connect.plan import ConnectionPlan
from ferrule.config.other_agents import AGENTS, Agent
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import Finding
from ferrule.contracts.text import count


class ConnectionRow(Struct, frozen=True):
    agent: Agent
    title: str
    project: str
    """The project's file that names the gateway, if one does."""
    user: str


def connections(project: Project) -> list[ConnectionRow]:
    places = project.config.places
    files = {(it.agent, it.is_users): places.shown(it.path) for it in connected_files(places)}
    return [
        ConnectionRow(agent, it.title, files.get((agent, False), ""), files.get((agent, True), ""))
        for agent, it in AGENTS.items()
    ]


def plan_of(
    project: Project, agents: Sequence[Agent], *, user: bool, connect: bool, take_over: bool = False
) -> ConnectionPlan:
    others = {Path(it) for row in project.catalog.listings() for it in row.projects} if user else ()
    plan = ConnectionPlan(project.config, others, user=user, warn=project.warn)
    agents = list(dict.fromkeys(agents))
    plan.connect(agents, take_over=take_over) if connect else plan.disconnect(agents)
    return plan


def findings(project: Project) -> list[Finding]:
    rows = [it for it in connections(project) if it.project or it.user]
    found = [
        Finding("connect", "info", f"{it.title} has the gateway, in {it.project or it.user}.")
        for it in rows
    ]
    is_on_path = shutil.which("ferrule", path=project.config.env.get("PATH"))
    if any(it.project for it in rows) and not is_on_path:
        text = "Other agents cannot start the gateway, because `ferrule` is not on the PATH."
        found.append(Finding("connect", "error", text, "Add its folder to the PATH."))
    try:
        links = Links(project.config, [it.agent for it in rows], project.warn)
    except FerruleError as error:
        return [*found, Finding("connect", "warning", str(error))]
    if behind := len(links.missing) + len(links.stale):
        text = f"Other agents' skills and commands are out of date, by {count(behind, 'link')}."
        fix = f"connect {rows[0].agent}" + " --user" * (not rows[0].project) if rows else ""
        found.append(
            Finding("connect", "warning", text, f"Run `ferrule {fix or 'disconnect claude'}`.")
        )
    return found + [Finding("connect", "warning", it) for it in dict.fromkeys(links.notes)]
