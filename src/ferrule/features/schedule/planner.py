"""One session's view of the schedule: its own jobs and the workspace's durable ones."""

import re
from collections.abc import Sequence

from ferrule.config import Config
from ferrule.config.projects import Registry
from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Notice, TurnEnded
from ferrule.contracts.extension import Finding, SessionContext, TrustItem
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.features.schedule import jobs
from ferrule.features.schedule.context import ScheduleContext
from ferrule.features.schedule.jobs import Job, Rights, Run
from ferrule.features.schedule.runner import (
    JobStore,
    MemoryJobStore,
    Perform,
    Runner,
    pause_notice,
    run_of,
)
from ferrule.features.schedule.store import DurableJobStore, trust_item
from ferrule.features.schedule.when import parse_duration, user_zone

NO_DAEMON = "No daemon is running, so it fires only while a session is open. Start `ferrule serve`."


def parse_lifetime(text: str | None) -> float | None:
    return None if text == "never" else parse_duration(text) if text else jobs.LIFETIME


def add_durable(store: DurableJobStore, registry: Registry, config: Config, job: Job) -> str:
    with store.edit() as ledger:
        jobs.check_room(ledger)
        ledger.add(job, job.created)
    registry.register(config.places.workspace)
    return jobs.announcement(job) + ("" if registry.daemon_is_running() else f" {NO_DAEMON}")


class Planner:
    def __init__(self, session: SessionContext, context: ScheduleContext) -> None:
        self._session = session
        self._context = context
        self._memory = MemoryJobStore()
        self._store = DurableJobStore(context.config().places, context.trust, session.notify)
        self.runners = [
            Runner(store, context.clock, self._performer, session.notify)
            for store in (self._memory, self._store)
        ]

    def draft(self, prompt: str, when: str, expires: str | None = None) -> Job:
        jobs.check_room(self._memory.read(), self._store.read())
        config = self._context.config()
        return jobs.new_job(
            prompt,
            when,
            now=self._context.clock(),
            zone=user_zone(config.env),
            lifetime=parse_lifetime(expires),
            session=self._session.id,
            rights=Rights.of(config.settings),
        )

    def add(self, job: Job, *, durable: bool) -> str:
        if durable:
            config = self._context.config()
            registry = Registry(config.places.state, self._session.notify)
            return add_durable(self._store, registry, config, job)
        self._memory.read().add(job, job.created)
        never = "" if self._session.interactive else ", which ends with this turn. Make it durable"
        return f"{jobs.announcement(job)} It lasts only as long as this session{never}."

    def rows(self) -> list[Json]:
        return self._memory.read().rows(durable=False) + self._store.read().rows(durable=True)

    def has_work(self) -> bool:
        return bool(self._memory.read().jobs) or any(runner.is_busy for runner in self.runners)

    def cancel(self, name: str) -> str:
        with self._store_of(name).edit() as ledger:
            ledger.cancel(name)
        return f"Cancelled job {name}."

    def findings(self) -> list[Finding]:
        ledger = self._store.read()
        paused = [job for job in ledger.jobs.values() if ledger.records[job.id].paused]
        texts = [pause_notice(job) for job in paused]
        texts += [
            f"Job {name} was not made here, and is held. Review it with `ferrule trust`."
            for name in ledger.held
        ]
        return [Finding("schedule", "warning", text) for text in texts]

    def trust_items(self) -> list[TrustItem]:
        ledger = self._store.read()
        foreign = [job for job in ledger.jobs.values() if not ledger.records[job.id].own]
        return [trust_item(job) for job in (*foreign, *ledger.held.values())]

    def loop(self, line: str) -> str:
        """`/loop [--expires 30d|never] [--durable] 10m|CRON PROMPT`."""
        expires = re.search(r"(?:^|\s)--expires[ =](\S+)", line)
        line = line.replace(expires[0], "", 1) if expires else line
        line, durable = re.subn(r"(^|\s)--durable(?=\s|$)", "", line, count=1)
        form = re.fullmatch(
            r"""(?s)\s*(?:(?:every\s+)?(\d[\d.dhms]*[dhms])|["']?([\d*]\S*(?:\s+[^\s"']+){4})["']?)"""
            r"\s+(.+)",
            line,
        )
        if form is None:
            raise FerruleError("Write /loop 10m PROMPT, or /loop 0 9 * * 1-5 PROMPT.")
        when = f"every {form[1]}" if form[1] else form[2]
        job = self.draft(form[3], when, expires[1] if expires else None)
        return self._add_typed(job, durable=bool(durable))

    def remind(self, line: str) -> str:
        delay, *text = line.removeprefix("in ").split(maxsplit=1) or [""]
        if not text:
            raise FerruleError("Write /remind 1h30m TEXT.")
        job = self.draft(f"Remind the user: {text[0]}", f"in {delay}")
        return self._add_typed(job, durable=False)

    def manage(self, line: str) -> Sequence[Block]:
        """`/schedule [cancel|resume|log ID]`."""
        match line.split():
            case [] | ["list"]:
                columns = ("id", "when", "next", "state", "prompt")
                rows = tuple(tuple(one_line(row[c] or "") for c in columns) for row in self.rows())
                return (TableBlock(columns, rows) if rows else TextBlock("Nothing is scheduled."),)
            case ["cancel", name]:
                return (TextBlock(self.cancel(name)),)
            case ["resume", name]:
                with self._store_of(name).edit() as ledger:
                    ledger.resume(name, self._context.clock())
                return (TextBlock(f"Resumed job {name}."),)
            case ["log", name]:
                runs = self._store_of(name).read().runs(name)
                lines = (f"{run['time']} {run['outcome']} {run['text']}" for run in runs)
                return (TextBlock("\n".join(lines) or "It has not run yet."),)
        raise FerruleError("Write /schedule, or /schedule cancel|resume|log ID.")

    def _add_typed(self, job: Job, *, durable: bool) -> str:
        if not durable and not self._session.interactive:
            raise FerruleError("This session ends before that is due. Use `ferrule schedule add`.")
        return self.add(job, durable=durable)

    def _store_of(self, name: str) -> JobStore:
        return self._memory if name in self._memory.read().records else self._store

    def _performer(self, job: Job) -> Perform | None:
        if job.session == self._session.id:
            # A resumed session may have more rights than it had when it made a durable job.
            present = Rights.of(self._context.config().settings)
            if self._store_of(job.id) is self._store and not job.rights.holds_in(present):
                return self._run_apart
            return self._run_here if self._session.idle else None
        return None if self._context.is_open(job.session) else self._run_apart

    async def _run_here(self, job: Job) -> Run:
        async for event in self._session.run(Prompt(job.prompt, "schedule", ref=f"job-{job.id}")):
            if isinstance(event, TurnEnded) and event.ref == f"job-{job.id}":
                return run_of(event, self._session.id, unattended=False)
        return Run(0, "interrupted")

    async def _run_apart(self, job: Job) -> Run:
        run = await self._context.run_fresh(job)
        text = (
            f"Job {job.id} ran in a session of its own ({run.outcome}): {one_line(run.text, 300)}"
        )
        self._session.emit(Notice(text, "info" if run.outcome == "ok" else "warning"))
        return run
