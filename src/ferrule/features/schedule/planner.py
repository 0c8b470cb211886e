"""One session's view of the schedule: its own jobs and the workspace's durable ones."""

import re
from collections.abc import Sequence

from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.projects import Registry
from ferrule.contracts.advice import Fix
from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Notice, Recorded
from ferrule.contracts.extension import Finding, SessionContext, TrustItem
from ferrule.contracts.text import one_line
from ferrule.features.schedule.attempt import Attempt
from ferrule.features.schedule.context import ScheduleContext
from ferrule.features.schedule.jobs import Job, JobEdit, new_job
from ferrule.features.schedule.ledger import JobRun
from ferrule.features.schedule.rights import Rights
from ferrule.features.schedule.runner import Perform, Runner, pause_notice
from ferrule.features.schedule.store import DurableJobStore, MemoryJobStore, trust_item
from ferrule.features.schedule.timetable import Timetable, summary
from ferrule.features.schedule.when import user_zone

NO_DAEMON = "No daemon is running, so it fires only while a session is open. Start `ferrule serve`."
PATIENCE_SECONDS = 120
"""How long a run's question may keep the session's due jobs waiting."""


def entrust_to_daemon(config: Config, warn: Warn) -> str:
    """Registers the project. Gives what there is to add to a durable job's announcement."""
    registry = Registry(config.places.state, warn)
    registry.register(config.places.workspace)
    return "" if registry.daemon_is_running() else f" {NO_DAEMON}"


class Planner:
    def __init__(self, session: SessionContext, context: ScheduleContext) -> None:
        self._session = session
        self._context = context
        self.memory = MemoryJobStore()
        self._store = DurableJobStore(context.config().places, context.trust, session.notify)
        self.timetable = Timetable(self._store, context.clock, [self.memory])
        self.runners = [
            Runner(store, context.clock, self._performer, session.notify)
            for store in (self.memory, self._store)
        ]
        self._attempts: set[Attempt] = set()
        """Those in this session."""

    async def close(self) -> None:
        """The session's own jobs end, and their runs go to the project's records."""
        for runner in self.runners:
            await runner.aclose()
        own = self.memory.read()
        for name in list(own.jobs):
            own.end(name, "closed")
        if own.records:
            with self._store.edit() as ledger:
                ledger.keep(own.records)
            own.records = {}

    def draft(self, prompt: str, when: str, expires: str | None = None) -> Job:
        self.timetable.check_room()
        return new_job(
            JobEdit(prompt, when, expires, self._rights),
            now=self._context.clock(),
            zone=user_zone(self._context.config().env),
            session=self._session.id,
        )

    def add(self, job: Job, *, durable: bool) -> str:
        said = self.timetable.add(job, None if durable else self.memory)
        if durable:
            return said + entrust_to_daemon(self._context.config(), self._session.notify)
        never = "" if self._session.interactive else ", which ends with this turn. Make it durable"
        return f"{said} It lasts only as long as this session{never}."

    def editable(self, name: str) -> Job:
        """For the model, which must not put its words into a job that may do more than it can."""
        if self.is_own(name):
            return self.memory.read().job(name)
        job = self._store.read().job(name)
        if not self._rights.holds_in(job.rights):
            raise FerruleError(
                f"Job {name} may do more than this session. The user can change it with "
                f"`ferrule schedule edit {name}`."
            )
        return job

    def is_own(self, name: str) -> bool:
        """Whether the job ends with this session."""
        return name in self.memory.read().records

    def has_work(self) -> bool:
        return bool(self.memory.read().jobs) or any(runner.is_busy for runner in self.runners)

    def findings(self) -> list[Finding]:
        ledger = self._store.read()
        paused = [job for job in ledger.jobs.values() if ledger.records[job.id].paused]
        texts = [pause_notice(job) for job in paused]
        texts += [
            f"Job {name} was not made here, and is held. Review it with {Fix('trust')}."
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
        """`/schedule [all]`, or `/schedule ACTION ID`."""
        timetable = self.timetable
        actions = {
            "run": timetable.run_soon,
            "stop": timetable.stop,
            "cancel": timetable.cancel,
            "resume": timetable.resume,
            "log": self._log,
        }
        match line.split():
            case [] | ["list"] | ["all"] as words:
                return (self._table(ended=words == ["all"]),)
            case ["run", name] if not self._session.interactive:
                raise FerruleError(
                    f"This session ends too soon. Use `ferrule schedule run {name}`."
                )
            case [action, name] if action in actions:
                return (TextBlock(actions[action](name)),)
        raise FerruleError(f"Write /schedule, /schedule all, or /schedule {'|'.join(actions)} ID.")

    @property
    def _rights(self) -> Rights:
        return Rights.of(self._context.config().settings)

    def _table(self, *, ended: bool) -> Block:
        columns = ("id", "when", "next", "state", "last", "prompt")
        found = map(summary, self.timetable.rows(ended=ended))
        if rows := tuple(tuple(one_line(row[it] or "") for it in columns) for row in found):
            return TableBlock(columns, rows)
        more = " /schedule all lists the jobs that have ended."
        return TextBlock(f"Nothing is scheduled.{more if self.timetable.rows(ended=True) else ''}")

    def _log(self, name: str) -> str:
        lines = (f"{it['time']} {it['outcome']} {it['text']}" for it in self.timetable.runs(name))
        return "\n".join(lines) or "It has not run yet."

    def _add_typed(self, job: Job, *, durable: bool) -> str:
        if not durable and not self._session.interactive:
            raise FerruleError("This session ends before that is due. Use `ferrule schedule add`.")
        said = self.add(job, durable=durable)
        if self._session.interactive:
            # A session is stored, and so listed, once it has recorded something.
            self._session.emit(Recorded("schedule", {"added": job.id}, lasting=True))
        return said

    def _performer(self, job: Job) -> Perform | None:
        if job.session != self._session.id:
            return None if self._context.is_open(job.session) else self._run_apart
        # A resumed session may have more rights than it had when it made a durable job.
        if not self.is_own(job.id) and not job.rights.holds_in(self._rights):
            return self._run_apart
        if self._session.idle:
            return self._run_here
        self._make_way()
        return None

    def _make_way(self) -> None:
        """For a job that is due. A question in one of the user's own turns is never given up."""
        for attempt in self._attempts:
            attempt.give_up_after(PATIENCE_SECONDS)

    async def _run_here(self, attempt: Attempt) -> JobRun:
        self._attempts.add(attempt)
        try:
            run = await attempt.run_in(self._session)
        finally:
            self._attempts.remove(attempt)
        if run.outcome == "unanswered":
            text = f"Job {attempt.job.id} got no answer, and has made way for the next run."
            self._session.emit(Notice(text, "warning"))
        return run

    async def _run_apart(self, attempt: Attempt) -> JobRun:
        run, name = await self._context.run_fresh(attempt), attempt.job.id
        text = f"Job {name} ran in a session of its own ({run.outcome}): {one_line(run.text, 300)}"
        self._session.emit(Notice(text, "info" if run.outcome == "ok" else "warning"))
        return run
