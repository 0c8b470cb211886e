"""What a project has used, as `ferrule usage` shows it."""

import asyncio

from msgspec import Struct

from ferrule.app.usage import By, CallRow, UsageReport, calls_of, moment_of, usage_of
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Endpoint

_MOST_CALLS = 200


class UsageQuery(Struct):
    by: By = "tool"
    since: str = ""
    """A span such as `7d`, or a date."""


class CallsQuery(Struct):
    name: str
    since: str = ""


async def usage(daemon: Daemon, project_id: str, query: UsageQuery) -> UsageReport:
    """A row for each name, the uses of each day, and the assigned entries that went unused."""
    async with daemon.project(project_id) as project:
        return await asyncio.to_thread(usage_of, project, query.by, moment_of(query.since))


async def calls(daemon: Daemon, project_id: str, query: CallsQuery) -> list[CallRow]:
    """The last 200 calls of a skill, server, tool or plugin, newest first."""
    async with daemon.project(project_id) as project:
        found = await asyncio.to_thread(calls_of, project, query.name, moment_of(query.since))
    return found[: -_MOST_CALLS - 1 : -1]


_ROOT = "/api/projects/{id}/usage"
ENDPOINTS = (
    Endpoint("GET", _ROOT, usage, UsageReport, query=UsageQuery),
    Endpoint("GET", f"{_ROOT}/calls", calls, list[CallRow], query=CallsQuery),
)
