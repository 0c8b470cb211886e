"""Runs a skill's evals with and without it, each in an empty workspace that is then deleted."""

import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from ferrule.app.host import Host
from ferrule.app.project import Project
from ferrule.config import Config
from ferrule.config.files import read_text
from ferrule.config.rule_files import RuleFiles
from ferrule.config.trust import Trust
from ferrule.contracts.errors import FerruleError, ModelError, NotFound
from ferrule.contracts.events import Event, Progress, Replied, ToolStarted, TurnEnded
from ferrule.contracts.messages import Message, Text
from ferrule.contracts.models import Request
from ferrule.contracts.operations import Prompt
from ferrule.core import Session
from ferrule.features.skills import Skills
from ferrule.features.skills.evals import Case, folder_of
from ferrule.features.skills.lint import plain_files
from ferrule.features.skills.snapshot import Skill
from ferrule.features.skills.tally import CaseReport, Run, Side
from ferrule.skillfile import MANIFEST
from ferrule.system.disk.files import git_root, write_atomic
from ferrule.system.processes.capture import shortened

CHECK_SECONDS = 120
MOST_STEPS = 30

_JUDGE = (
    "You grade an assistant's work. Reply PASS if it meets the expectation, and FAIL if it does "
    "not. Reply with that one word."
)
_MOST_JUDGED = 6_000


class Trials:
    def __init__(
        self, host: Host, config: Config, skill: Skill, show: Callable[[Progress], None]
    ) -> None:
        self.model = ""
        """Known after the first run."""
        self._host = host
        self._config = config
        self._skill = skill
        self._show = show

    async def run(self, cases: Sequence[Case], times: int) -> list[CaseReport]:
        reports, total = list[CaseReport](), 2 * times * len(cases)
        for case in cases:
            runs: list[Run] = []
            for with_skill in (True, False) * times:
                label = f"Eval {case.id}, {'with' if with_skill else 'without'} the skill"
                done = 2 * times * len(reports) + len(runs)
                step = Progress("eval", label, done=done, total=total)
                runs.append(await self._once(case, step, with_skill=with_skill))
            one, other = (Side.of(runs, with_skill=it) for it in (True, False))
            reports.append(
                CaseReport(
                    id=case.id,
                    prompt=case.prompt,
                    judged_by=case.judged_by,
                    with_skill=one,
                    without=other,
                    runs=runs,
                )
            )
        return reports

    async def _once(self, case: Case, step: Progress, *, with_skill: bool) -> Run:
        self._show(step)
        async with self._contained(case, with_skill=with_skill) as (session, project):
            self.model, started = session.context.model.name, time.monotonic()
            await session.started()
            if with_skill:
                skills = next(it for it in session.context.extensions if isinstance(it, Skills))
                await skills.preload(self._name)
            events: list[Event] = []
            async with aclosing(session.context.run(Prompt(case.prompt))) as stream:
                async for event in stream:
                    events.append(event)
                    if isinstance(event, Progress):
                        share = f" {event.done / event.total:.0%}" if event.total else ""
                        within = "" if event.finished else f" ({event.label}{share})"
                        self._show(replace(step, label=step.label + within))
            end, seconds = events[-1], time.monotonic() - started
            assert isinstance(end, TurnEnded)
            if end.stopped == "error":  # That says nothing of the skill, so it may not count.
                raise ModelError(f"Eval {case.id} could not run. {end.error}")
            why = f"it stopped: {end.stopped}" if end.stopped != "finished" else ""
            why = why or await _fault(case, end.text, events, session, project)
            tokens = end.usage.input_tokens + end.usage.output_tokens
            return Run(with_skill, not why, tokens, round(seconds, 2), end.text, why)

    @property
    def _name(self) -> str:
        return self._skill.id.rpartition(":")[2]

    @asynccontextmanager
    async def _contained(
        self, case: Case, *, with_skill: bool
    ) -> AsyncIterator[tuple[Session, Project]]:
        """The user's model, with no other skill, server or hook, and no added folder."""
        with tempfile.TemporaryDirectory(prefix="ferrule-eval-") as scratch:
            workspace = Path(scratch, "work").resolve()
            workspace.mkdir()
            if git_root(workspace):
                raise FerruleError(f"{scratch} lies in a repository. Set TMPDIR to another folder.")
            for name in case.files:
                source, target = folder_of(self._skill) / name, workspace / Path(name).name
                if source.is_dir():  # A link in it stays a link, so rules judge where it leads.
                    shutil.copytree(source, target, symlinks=True)
                else:
                    shutil.copy(source, target)
            if with_skill:
                self._copy_skill(workspace / ".agents/skills" / self._name)
            config = self._settings().moved_to(workspace)
            session = await self._host.open(config, interactive=False)
            project = Project(config, session.notify)
            try:
                yield session, project
            finally:
                await session.close()
                with suppress(NotFound):
                    project.delete_session(session.id)
                with suppress(OSError):
                    session.context.folder.parent.rmdir()
                await project.aclose()

    def _copy_skill(self, target: Path) -> None:
        """Without its evals, which hold the answers."""
        file = self._skill.file

        def left_out(at: str, names: list[str]) -> list[str]:
            own = ("evals", ".git", "skill.md") if at == file.folder else ()
            return [it for it in names if it.lower() in own]

        write_atomic(target / MANIFEST, Path(file.path).read_bytes(), synced=False)
        if file.folder:
            shutil.copytree(file.folder, target, symlinks=True, ignore=left_out, dirs_exist_ok=True)

    def _settings(self) -> Config:
        """Commands run unasked only in the sandbox, unless the user has chosen `--perms`."""
        config, settings = self._config, self._config.settings
        provider, _, name = (settings.model or "").partition("/")
        if provider == "embedded" and (file := config.places.resolve(name)).is_file():
            settings = replace(settings, model=f"embedded/{file}")  # It may be a relative path.
        settings = replace(
            settings,
            bare=True,
            skills=(),
            mcp_config=(),
            add_dir=(),
            sandbox_extra_rw=(),
            hooks=False,
            script_tools=False,
            schedule=False,
            harness=False,
            plan=False,
            check_command=None,
            json_schema=None,
            perms=settings.perms if "perms" in config.flags else "auto",
            max_steps=MOST_STEPS if config.is_default("max_steps") else settings.max_steps,
        )
        rules = RuleFiles(config, Trust(config.places, lambda _: None)).in_force()
        restrictions = tuple(it for it in rules if it.verdict != "allow")
        return replace(config, settings=settings, warnings=(), restrictions=restrictions)


async def _fault(
    case: Case, answer: str, events: Sequence[Event], session: Session, project: Project
) -> str:
    """Why the run fails its case, or nothing."""
    if lacking := [it for it in case.texts if it.casefold() not in answer.casefold()]:
        return f"the answer lacks {lacking[0]!r}"
    if case.check:
        done = await project.spawner.run(
            ["/bin/sh", "-c", case.check],
            timeout=CHECK_SECONDS,
            input=answer.encode(errors="replace"),
            merge_stderr=True,
        )
        if done.code != 0:
            how = "timed out" if done.code is None else f"exited with {done.code}"
            return f"the check {how}. {shortened(done.stdout, 300)}".strip()
    if case.judged_by != "model":
        return ""
    calls = "\n".join(f"{it.tool} {it.title}" for it in events if isinstance(it, ToolStarted))
    work = f"Task:\n{case.prompt}\n\nIts tool calls:\n{shortened(calls, 1_000) or 'none'}\n\n"
    work += _files_of(session.context.workspace)
    work += f"Its answer:\n{shortened(answer, _MOST_JUDGED)}"
    for statement in case.statements:
        if not await _is_met(session, f"{work}\n\nExpectation:\n{statement}"):
            return f"the model found this unmet: {statement}"
    return ""


def _files_of(workspace: Path) -> str:
    """The start of the text files that a run has left, for the judge."""
    texts = []
    for name in (it for it in plain_files(workspace) if it[0] != "."):
        with suppress(FerruleError):
            texts.append(f"The file {name}:\n{shortened(read_text(workspace / name), 1_500)}\n\n")
    return "".join(texts)[:_MOST_JUDGED]


async def _is_met(session: Session, question: str) -> bool:
    """The judge is not told which side it grades, and has no tools."""
    shape = {"type": "string", "enum": ["PASS", "FAIL"]}
    request = Request(
        _JUDGE, (Message("user", "ferrule", (Text(question),)),), max_tokens=200, shape=shape
    )
    said = ""
    async with aclosing(session.context.agent.provider.stream(request)) as stream:
        async for event in stream:
            said = event.message.text if isinstance(event, Replied) else said
    verdict = re.search(r"(?i)\b(pass|fail)", said)
    return verdict is not None and verdict[1].lower() == "pass"
