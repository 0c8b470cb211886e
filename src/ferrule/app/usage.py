"""What was used and what it cost, worked out from the journals each time that it is asked for."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ferrule.app.project import Project
from ferrule.app.worktrees import project_of
from ferrule.catalog.types.reports import Listing
from ferrule.contracts import events as ev
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.models import BYTES_PER_TOKEN
from ferrule.contracts.text import one_line
from ferrule.journal.calls import Record, journals_by_workspace, records_in

By = Literal["skill", "server", "tool", "model", "project"]

_UNITS = {"m": 60, "h": 3_600, "d": 86_400, "w": 7 * 86_400}


class UsageRow(Struct, gc=False):
    name: str
    uses: int = 0
    failures: int = 0
    denials: int = 0
    seconds: float = 0.0
    tokens: int = 0
    """Those that its results put into prompts, estimated. For a model, all that it was sent."""
    cost_usd: float | None = None
    last_used: float | None = None


class CallRow(Struct):
    time: str
    caller: str
    tool: str
    arguments: str
    outcome: str
    seconds: float
    reached: list[str]
    refused: list[str]
    """Hosts, as `HOST:PORT`."""


class Day(Struct):
    day: str
    uses: int


class UsageReport(Struct):
    rows: list[UsageRow]
    days: list[Day]
    """Those with any use, oldest first."""
    unused: list[str]
    """The catalog's assigned entries of which no part was used."""


def moment_of(since: str) -> float:
    """`7d`, `12h` or a date. Empty means all time."""
    if not (since := since.strip().lower()):
        return 0.0
    if span := re.fullmatch(r"(\d{1,6}) ?([mhdw])", since):
        return time.time() - int(span[1]) * _UNITS[span[2]]
    try:
        return datetime.fromisoformat(since).timestamp()
    except (ValueError, OverflowError):
        raise FerruleError(
            f"{one_line(since)!r} is neither a span such as 7d, 12h or 2w, nor a date such as "
            "2027-01-31."
        ) from None


def usage_of(project: Project, by: By, since: float) -> UsageReport:
    """Of this project, except by `project`, which compares them all."""
    rows: dict[str, UsageRow] = {}
    quarters: Counter[int] = Counter()
    used: set[str] = set()
    for identity, records in _records(project, since, everywhere=by == "project"):
        for record in records:
            if isinstance(record, ev.Called):
                used.update((record.skill, record.server))
            if name := _name_of(record, by, identity):
                row = rows.get(name) or rows.setdefault(name, UsageRow(name))
                quarters[int(record.time // 900)] += _add(row, record, by)
    assigned = [it for it in project.catalog.listings() if it.assigned]
    for name in _assigned_names(assigned, by):
        rows.setdefault(name, UsageRow(name))
    days: Counter[str] = Counter()
    for quarter, uses in sorted(quarters.items()):
        days[time.strftime("%Y-%m-%d", time.localtime(quarter * 900))] += uses
    for row in rows.values():
        row.seconds = round(row.seconds, 3)
    owners = {name.partition(":")[0] for name in used}
    return UsageReport(
        sorted(rows.values(), key=lambda it: (-it.uses, it.name)),
        [Day(day, uses) for day, uses in days.items() if uses],
        [it.id for it in assigned if it.id not in owners and not _works_unrecorded(it)],
    )


def calls_of(project: Project, name: str, since: float) -> list[CallRow]:
    """Each call of a skill, a server, a tool or a plugin's parts, oldest first."""
    rows: list[tuple[float, CallRow]] = []
    for _, records in _records(project, since, everywhere=False):
        hosts = defaultdict[str, list[ev.Contacted]](list)
        for contact in (it for it in records if isinstance(it, ev.Contacted)):
            hosts[contact.call_id].append(contact)
        calls = (it for it in records if isinstance(it, ev.Called) and _is_about(it, name))
        rows += ((it.time, _call_row(it, hosts[it.call_id])) for it in calls)
    return [row for _, row in sorted(rows, key=itemgetter(0))]


def _records(
    project: Project, since: float, *, everywhere: bool
) -> Iterator[tuple[str, list[Record]]]:
    """Each journal's, with its project. A fork repeats its original's, which count once."""
    places, seen = project.config.places, set[tuple[float, int]]()

    @cache
    def identity_of(workspace: Path) -> str:
        return str(project_of(places, workspace))

    for workspace, journal in journals_by_workspace(places.state, since):
        if (identity := identity_of(workspace)) == str(places.identity) or everywhere:
            found = {(it.time, it.id): it for it in records_in(journal) if it.time >= since}
            yield identity, [it for key, it in found.items() if key not in seen]
            seen.update(found)


def _name_of(record: Record, by: By, identity: str) -> str:
    if isinstance(record, ev.Called):
        return identity if by == "project" else getattr(record, by, "")
    if isinstance(record, ev.Spent):
        return identity if by == "project" else (record.model or "unknown") * (by == "model")
    return ""


def _add(row: UsageRow, record: Record, by: By) -> int:
    """Returns how many uses that was. A project's are its calls, and its tokens its models'."""
    uses = int(isinstance(record, ev.Called) or by == "model")
    row.uses += uses
    row.last_used = max(row.last_used or 0.0, record.time)
    if isinstance(record, ev.Called):
        row.failures += record.state == "error"
        row.denials += record.state == "denied"
        row.seconds += record.seconds
        # What a program gets stays in the program.
        if by != "project" and record.caller not in ("code", "command_line"):
            row.tokens += round(record.size / BYTES_PER_TOKEN)
    elif isinstance(record, ev.Spent):
        row.tokens += record.usage.input_tokens
        if record.usage.cost_usd is not None:
            row.cost_usd = round((row.cost_usd or 0.0) + record.usage.cost_usd, 6)
    return uses


def _assigned_names(assigned: list[Listing], by: By) -> Iterator[str]:
    for entry in assigned:
        servers = (
            {entry.id: entry.grants}
            if entry.kind == "mcp"
            else {
                name if ":" in name else f"{entry.id}:{name}": it
                for name, it in entry.servers.items()
            }
        )
        if by == "skill":
            yield from [entry.id] * (entry.kind == "skill")
            yield from (f"{entry.id}:{it.name}" for it in entry.parts if it.kind == "skill")
        elif by == "server":
            yield from servers
        elif by == "tool":
            yield from (f"mcp:{name}:{tool}" for name, tools in servers.items() for tool in tools)


def _works_unrecorded(entry: Listing) -> bool:
    """A hook guards, and a subagent runs, without a record under the plugin's name."""
    return any(it.kind in ("hook", "agent") for it in entry.parts)


def _is_about(call: ev.Called, name: str) -> bool:
    names = (call.tool, call.tool.removeprefix("mcp:"), call.skill, call.server)
    return name in names or any(it.startswith(f"{name}:") for it in (call.skill, call.server))


def _call_row(call: ev.Called, hosts: list[ev.Contacted]) -> CallRow:
    reached, refused = (
        [f"{it.host}:{it.port}" for it in hosts if it.allowed == wanted] for wanted in (True, False)
    )
    moment = datetime.fromtimestamp(call.time).astimezone().isoformat(timespec="seconds")
    return CallRow(
        moment, call.caller, call.tool, call.arguments, call.state, call.seconds, reached, refused
    )
