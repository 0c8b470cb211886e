"""The tools, the commands and the clock. All else is imported once something is scheduled."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.effects import Change
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import Extension, Finding, SessionContext, SlashCommand, TrustItem
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters
from ferrule.features.schedule.context import ScheduleContext

if TYPE_CHECKING:
    from ferrule.features.schedule.jobs import Job
    from ferrule.features.schedule.planner import Planner

TICK_SECONDS = 1
_ENDED_LISTED = 5


class Schedules(Extension):
    def __init__(self, session: SessionContext, context: ScheduleContext) -> None:
        self._session = session
        self._context = context
        self._tasks: list[asyncio.Task[None]] = []
        when = {"type": "string", "description": "in 10m, at 17:30, every 1h, or 5 cron fields"}
        self._tools = (
            Tool(
                "schedule_prompt",
                "Schedule a prompt or reminder to run later, once or recurring (daily, hourly, "
                "cron). A durable job survives a restart.",
                parameters("prompt", "when", prompt="string", when=when, durable="boolean"),
                self._prepare_add,
                gate=1,
                group="schedule",
            ),
            Tool(
                "schedule_list",
                "List the scheduled jobs.",
                parameters(),
                lambda _: _plan("", self._listing),
                group="schedule",
            ),
            Tool(
                "schedule_edit",
                "Change a scheduled job's prompt or time.",
                parameters("id", id="string", prompt="string", when=when),
                self._prepare_edit,
                gate=1,
                group="schedule",
            ),
            Tool(
                "schedule_cancel",
                "Cancel a scheduled job.",
                parameters("id", id="string"),
                lambda given: _plan(given["id"], lambda: self._cancel(given["id"])),
                gate=1,
                group="schedule",
            ),
        )

    @cached_property
    def planner(self) -> "Planner":
        from ferrule.features.schedule.planner import Planner

        return Planner(self._session, self._context)

    async def start(self) -> None:
        self._tell_findings()
        # A run with -p is over too soon to fire anything.
        if self._session.interactive:
            self._tasks.append(asyncio.create_task(self._keep_time()))
            with suppress(FerruleError):  # `findings` names the fault.
                if every := self._between_beats():
                    self._tasks.append(asyncio.create_task(self._beat(every)))

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if "planner" in vars(self):
            try:
                await self.planner.close()
            except (FerruleError, OSError) as error:
                self._session.notify(f"The runs of this session's jobs are not kept: {error}")

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def commands(self) -> Sequence[SlashCommand]:
        async def loop(line: str) -> Sequence[Block]:
            return (TextBlock(self.planner.loop(line)),)

        async def remind(line: str) -> Sequence[Block]:
            return (TextBlock(self.planner.remind(line)),)

        async def manage(line: str) -> Sequence[Block]:
            return self.planner.manage(line)

        return (
            SlashCommand("loop", "Repeat a prompt", loop, "10m|CRON PROMPT"),
            SlashCommand("remind", "Be reminded once", remind, "1h30m TEXT"),
            SlashCommand(
                "schedule", "List or manage jobs", manage, "[all|run|stop|cancel|resume|log ID]"
            ),
        )

    def findings(self) -> Sequence[Finding]:
        found = []
        try:
            self._between_beats()
        except FerruleError as error:
            found.append(Finding("schedule", "warning", f"FERRULE_HEARTBEAT is ignored: {error}"))
        try:
            return found + (self.planner.findings() if self._in_use() else [])
        except (FerruleError, OSError) as error:
            return [*found, Finding("schedule", "warning", str(error))]

    def has_work(self) -> bool:
        return "planner" in vars(self) and self.planner.has_work()

    def trust_items(self) -> Sequence[TrustItem]:
        try:
            return self.planner.trust_items() if self._in_use() else ()
        except (FerruleError, OSError):
            return ()  # `findings` names the fault.

    def _in_use(self) -> bool:
        places = self._context.config().places
        return "planner" in vars(self) or places.has_project_file("scheduled_tasks.json")

    def _tell_findings(self) -> None:
        for finding in self.findings():
            self._session.notify(finding.text)

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if self._in_use():
                for runner in self.planner.runners:
                    runner.tick()
                self._tell_findings()

    def _between_beats(self) -> float | None:
        every = self._context.config().settings.heartbeat
        if not every or every.lower() in ("0", "off"):
            return None
        from ferrule.features.schedule.when import parse_duration

        return parse_duration(every)

    async def _beat(self, every: float) -> None:
        from ferrule.features.schedule.heartbeat import Heartbeat

        context = self._context
        heartbeat = Heartbeat(
            self._session, context.config().places, context.trust, context.clock, every
        )
        while True:
            await asyncio.sleep(TICK_SECONDS)
            try:
                await heartbeat.tick()
            except (FerruleError, OSError) as error:
                self._session.notify(f"The heartbeat is skipped: {error}")

    def _prepare_add(self, arguments: Json) -> PreparedCall:
        prompt, when, durable = arguments["prompt"], arguments["when"], arguments.get("durable")
        draft = self.planner.draft(prompt, when)

        async def run() -> Output:
            # Drafted again, so that `in 10m` counts from the user's approval.
            return Output(self.planner.add(self.planner.draft(prompt, when), durable=bool(durable)))

        effects = (Change("add a durable schedule"),) if durable else ()
        return PreparedCall(f"{draft.when}: {draft.prompt}", run, effects, _preview(draft))

    def _prepare_edit(self, arguments: Json) -> PreparedCall:
        from ferrule.features.schedule.jobs import JobEdit, edited

        name, edit = arguments["id"], JobEdit(arguments.get("prompt"), arguments.get("when"))
        if edit == JobEdit():
            raise FerruleError("Give a new prompt, a new time, or both.")
        draft = edited(self.planner.editable(name), edit, self._context.clock())

        async def run() -> Output:
            self.planner.editable(name)  # It may have gained rights while the user was asked.
            return Output(self.planner.timetable.edit(name, edit))

        effects = () if self.planner.is_own(name) else (Change("change a durable schedule"),)
        return PreparedCall(f"{draft.when}: {draft.prompt}", run, effects, _preview(draft))

    def _cancel(self, name: str) -> str:
        """A run that cancels its own job may still finish."""
        return self.planner.timetable.cancel(name, spare=self._session.id)

    def _listing(self) -> str:
        rows = self.planner.timetable.rows(ended=True)
        ended = [row for row in rows if row["state"] == "ended" and not row["activity"]]
        lines = [_line(row) for row in rows if row not in ended] or ["Nothing is scheduled."]
        return "\n".join([*lines, *map(_line, ended[:_ENDED_LISTED])])


def _line(row: Json) -> str:
    if row["state"] == "held":
        return f"{row['id']} ({row['when']}, held)"
    facts = [row["when"], row["state"], row["activity"], row["next"] and f"next {row['next']}"]
    line = f"{row['id']} ({', '.join(filter(None, facts))}): {row['prompt']}"
    if last := row["last_run"]:
        line += f"\n  Last run, {last['outcome']}: {one_line(last['text'], 200)}"
    return line


def _preview(job: "Job") -> tuple[Block, ...]:
    rights = msgspec.json.encode(job.rights).decode()
    return (TextBlock(f"{job.when}: {job.prompt}\nIt runs unattended with {rights}"),)


def _plan(title: str, act: Callable[[], str]) -> PreparedCall:
    async def run() -> Output:
        return Output(act())

    return PreparedCall(title, run)
