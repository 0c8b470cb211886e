"""One run of a job, while it lasts."""

from collections.abc import Callable

from ferrule.contracts import events as ev
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.features.schedule.jobs import Job
from ferrule.features.schedule.ledger import JobRun, Outcome

_KEPT_CHARACTERS = 4_000


class Attempt:
    def __init__(
        self, job: Job, time: float, clock: Callable[[], float], report: Callable[[JobRun], None]
    ) -> None:
        """`report` is told when the turn begins, when it waits for an answer, and goes on."""
        self.job = job
        self._time = time
        self._clock = clock
        self._questions: dict[str, tuple[float, str]] = {}
        """The open ones: when each was asked, and about what."""
        self._report = report
        self._session_id = ""
        self._interrupt: Callable[[], None] | None = None
        """Only while the session's turn is this job's."""
        self._stopped: JobRun | None = None

    def as_run(self, outcome: Outcome, text: str = "") -> JobRun:
        return JobRun(self._time, outcome, text[:_KEPT_CHARACTERS], self._session_id)

    async def run_in(self, session: SessionContext) -> JobRun:
        ref = f"job-{self.job.id}"
        async for event in session.run(Prompt(self.job.prompt, "schedule", ref=ref)):
            match event:
                case ev.TurnStarted() if event.ref == ref:
                    self._session_id, self._interrupt = session.id, session.interrupt
                    if self._stopped:
                        session.interrupt()
                    self._report_state()
                case ev.Asked() if self._interrupt:
                    self._questions[event.question_id] = self._clock(), _gist(event.question)
                    self._report_state()
                case ev.Answered() if self._questions.pop(event.question_id, None):
                    self._report_state()
                case ev.TurnEnded() if event.ref == ref:
                    self._interrupt = None
                    return self._result(event, unattended=not session.interactive)
        return self.as_run("interrupted")

    def stop(self, outcome: Outcome = "interrupted", text: str = "") -> None:
        if self._stopped is None:
            self._stopped = self.as_run(outcome, text)
            if self._interrupt:
                self._interrupt()

    def give_up_after(self, seconds: float) -> None:
        """Stops, if a question has been open for that long."""
        for asked, gist in self._questions.values():
            if self._clock() - asked >= seconds:
                self.stop("unanswered", gist)

    def _report_state(self) -> None:
        gists = "\n".join(gist for _, gist in self._questions.values())
        self._report(self.as_run("waiting" if self._questions else "started", gists))

    def _result(self, end: ev.TurnEnded, *, unattended: bool) -> JobRun:
        """With nobody to ask, a denial means that the job cannot do its work."""
        faults = [denial.explain() for denial in end.denied] if unattended else []
        faults += [end.error] if end.error else []
        text = "\n".join([*faults, end.text]).strip()
        if end.stopped != "interrupted":
            return self.as_run("failed" if faults else "ok", text)
        why = self._stopped or self.as_run("interrupted")
        return self.as_run(why.outcome, why.text or text)


def _gist(question: ev.Question) -> str:
    return f"{question.title}\n{one_line(question.text, 200)}".strip()
