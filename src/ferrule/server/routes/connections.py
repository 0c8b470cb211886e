"""Other agents' connections to a project's gateway."""

from msgspec import Struct

from ferrule.app.connections import ConnectionRow, connections, plan_of
from ferrule.config.other_agents import Agent
from ferrule.contracts.blocks import Block
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint


class ConnectionChange(Body, frozen=True):
    """With `preview`, nothing is written."""

    agent: Agent
    connect: bool = True
    user: bool = False
    take_over: bool = False
    preview: bool = False


class ConnectionReport(Struct, frozen=True):
    blocks: list[Block]
    direct: list[str]
    """The servers that the agent starts itself, and that `take_over` moves."""
    notes: list[str]


async def list_connections(daemon: Daemon, project_id: str) -> list[ConnectionRow]:
    """Each agent, with its files that name the gateway, as `ferrule connect --json`."""
    async with daemon.project(project_id) as project:
        return connections(project)


async def change_connection(
    daemon: Daemon, project_id: str, body: ConnectionChange
) -> ConnectionReport:
    """Does what `ferrule connect` or `ferrule disconnect` does, and gives what that writes."""
    async with daemon.project(project_id) as project:
        plan = plan_of(
            project, [body.agent], user=body.user, connect=body.connect, take_over=body.take_over
        )
        report = ConnectionReport(plan.blocks(project.redactor), plan.direct, plan.notes)
        if not body.preview:
            plan.apply()
        return report


_ROOT = "/api/projects/{id}/connections"

ENDPOINTS = (
    Endpoint("GET", _ROOT, list_connections, list[ConnectionRow]),
    Endpoint("POST", _ROOT, change_connection, ConnectionReport, ConnectionChange),
)
