"""One guided turn: what is wanted, what it is about, the jobs, and the answer."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from ferrule.contracts.details import Candidates
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.recording import Recorder
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import ToolSpec
from ferrule.features.guided import questions
from ferrule.features.guided.answers import Answers
from ferrule.features.guided.desk import NotDone, TurnMaterial
from ferrule.features.guided.jobs import GuidedJobs
from ferrule.features.guided.looking import WorkspaceFiles
from ferrule.features.guided.moving import moving_command
from ferrule.features.guided.questions import KINDS, WISHES, ModelQuestion, choose
from ferrule.features.guided.stage import GuidedStage
from ferrule.policy import Policy

_CHANGING = ("change", "add", "create", "fix", "move")
_ANSWERING = ("tell", "count")
_FIRST_OF_TWO = ("change", "add", "create", "move", "run")
_PAIRS = tuple(f"{one} {two}" for one in _FIRST_OF_TWO for two in (*_FIRST_OF_TWO, *_ANSWERING))
_MOST_MEANS = 8
_RUNS_A_PROGRAM = (
    r"(python[\d.]*|(ba)?sh|node|ruby|perl|php)( -[BuWv])* [\w./][\w./-]*\.\w+( .*)?|"
    r"\./[\w./-]+( .*)?|(python[\d.]* -m )?(pytest|unittest)( .*)?|"
    r"(npm|yarn|pnpm|cargo|go|make) (run )?(test|check|build|lint)( .*)?"
)
_PROGRAMS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".php", ".go", ".rs")
_NO_MEANS = "I can't do that here: it needs live data or a service, and I have no tool for it."


class GuidedTurn:
    def __init__(
        self, stage: GuidedStage, session: SessionContext, policy: Policy, recorder: Recorder
    ) -> None:
        self._stage = stage
        self._session = session
        self._policy = policy
        self._files = WorkspaceFiles(stage, session.workspace, policy.is_closed)
        self._desk = TurnMaterial(stage, self._files)
        self._jobs = GuidedJobs(stage, self._desk, recorder)
        self._answers = Answers(stage, self._desk)
        self._reports: list[str] = []
        self._wish = ""

    async def run(self) -> str:
        """The answer. All that it says of changes and runs is written from their results."""
        await self._files.survey()
        kinds = (await self._ask(questions.KIND, (*KINDS, *_PAIRS))).split()
        parts, said = await self._parts(kinds), list[str]()
        for at, part in enumerate(parts):
            self._desk.task, self._reports, self._wish = part, [], ""
            if len(parts) > 1:
                kinds = [await self._ask(questions.KIND, KINDS)]
            try:
                said += [await self._work(kinds), *self._reports]
            except NotDone as fault:
                left = [f'Not done: "{it}"' for it in parts[at:] if len(parts) > 1]
                said += [*self._reports, str(fault), *left]
                break
        return "\n\n".join(filter(None, said))

    async def _parts(self, kinds: Sequence[str]) -> list[str]:
        """The request's one or two jobs, each in the user's own words."""
        task = self._desk.task
        names = self._files.places_of_names(task)
        may_be_two = len(kinds) > 1 or (len(names) > 1 and kinds[0] in _FIRST_OF_TWO)
        if not may_be_two or task != self._desk.brief:
            return [task]
        first, last = (names[0][1], names[-1][0]) if len(names) > 1 else (1, len(task) - 2)
        ends = (it.end() for it in re.finditer(r"\s+|[，。；、]", task))
        cuts = [at for at in ends if first <= at < last]
        if not cuts or await self._ask(questions.JOBS, ("one", "two")) == "one":
            return [task]
        cuts = [at for at in cuts if task[:at].rstrip()[-1] in ",;.，。；"] or cuts
        starts = {" ".join(task[at:].split()[:3]): at for at in cuts}
        at = starts[await self._ask(questions.SECOND_JOB, [*starts])] if cuts[1:] else cuts[0]
        return [task[:at].rstrip(" ,;"), task[at:]]

    async def _work(self, kinds: list[str]) -> str:
        files, desk = self._files, self._desk
        named, missing = files.named_in(desk.task), files.missing_in(desk.task)
        if named or missing:
            files.texts.clear()  # Otherwise a second job is about the files of the first.
        if set(kinds) & set(_CHANGING):
            kinds = await self._confirmed(kinds, has_new_name=bool(named and missing))
        await files.read(named)
        if files.faults and not files.texts and kinds[0] not in ("run", "move"):
            raise NotDone(" ".join(files.faults))
        if not named and not files.texts and not (missing and {"add", "create"} & set(kinds)):
            if tool := await self._find_means(kinds):
                self._reports.append(await self._jobs.use(tool))
                return await self._answer(counts=False)
            if missing and not files.texts and kinds[0] in ("change", "fix"):
                raise NotDone(f"I could not find {missing[0]} here, so I did nothing.")
        if desk.skills and kinds[0] in (*_ANSWERING, "outside"):
            kinds = await self._kinds_by_skill()
        for at, kind in enumerate(kinds):
            try:
                await self._do(kind, named, missing)
            except NotDone as fault:
                rest = "".join(f" So I did not go on to {it} anything." for it in kinds[at + 1 :])
                raise NotDone(f"{fault}{rest}") from None
        if kinds[-1] not in _CHANGING or not self._reports:
            return await self._answer(counts=kinds[-1] == "count")
        if untouched := [it for it in named if not any(it in report for report in self._reports)]:
            self._reports.append(f"I only read {', '.join(untouched)}.")
        return ""

    async def _do(self, kind: str, named: Sequence[str], missing: Sequence[str]) -> None:
        files, reports = self._files, self._reports
        new = [it for it in missing if not (self._session.workspace / it).exists()]
        if kind in ("create", "add") and new and (kind == "create" or not files.texts):
            reports.append(await self._jobs.create(new[-1]))
        elif kind == "create" and not files.texts and not self._desk.skills:
            reports.append(await self._jobs.create(await self._new_name()))
        elif kind == "fix":
            reports.append(await self._fix())
        elif kind in ("change", "add"):
            reports.append(await self._jobs.change(await self._target(), adds=kind == "add"))
        elif kind == "move":
            reports.append(await self._move(named))
        elif kind == "run":
            await self._run()
        elif not (files.texts or self._desk.skills or self._desk.news or self._desk.earlier):
            if missing and await self._needs_data():
                raise NotDone(f"I could not find {missing[0]} here.")
            if kind == "outside" or (
                not _is_arithmetic(kind, self._desk.task) and await self._needs_data()
            ):
                raise NotDone(_NO_MEANS)
        elif kind == "outside" and not files.texts and not self._desk.skills:
            raise NotDone(_NO_MEANS)

    async def _move(self, named: Sequence[str]) -> str:
        command = await moving_command(self._stage, self._desk, self._session.workspace, named)
        if command is None:
            adds = await self._ask(questions.KIND, ("add", "change")) == "add"
            return await self._jobs.change(await self._target(), adds=adds)
        report = await self._jobs.run(command, may_replace=True)
        self._desk.results.pop()
        await self._files.survey()
        return report

    async def _run(self) -> None:
        desk = self._desk
        command = await self._jobs.command("runs it" if self._reports else "does this")
        is_harmless = self._policy.is_read_only(command) or _runs_a_program(command)
        if is_harmless or await self._is_action_wanted():
            # The user's own command, or a program that they name, does what they meant it to.
            given = " ".join([desk.task, *desk.skills])
            programs = self._files.named_in(command)[:1]
            is_named = _runs_a_program(command) and set(programs) <= {*self._files.named_in(given)}
            is_theirs = command in given or is_named
            self._reports.append(await self._jobs.run(command, may_replace=is_theirs))
            await self._files.survey()

    async def _ask(self, question: ModelQuestion, choices: Sequence[str]) -> str:
        return await choose(self._stage, question, self._desk.brief, choices)

    async def _needs_data(self) -> bool:
        return await self._ask(questions.KNOWLEDGE, ("live", "general")) == "live"

    async def _is_action_wanted(self) -> bool:
        self._wish = self._wish or await self._ask(questions.WISH, WISHES)
        return self._wish != "ask" and not self._session.spec.read_only

    async def _confirmed(self, kinds: list[str], *, has_new_name: bool) -> list[str]:
        """A second opinion, so that no single slip changes or removes a file."""
        if not await self._is_action_wanted():
            return [it for it in kinds if it not in _CHANGING] or ["tell"]
        if kinds == ["move"] or (kinds == ["change"] and has_new_name):
            is_whole_file = await self._ask(questions.EXTENT, ("text", "file")) == "file"
            return ["move" if is_whole_file else "change"]
        return kinds

    async def _kinds_by_skill(self) -> list[str]:
        """A skill that names a script is about running it."""
        scripts = self._files.named_in(" ".join(self._desk.skills))
        await self._files.read(scripts)
        return ["run" if any(it.endswith(_PROGRAMS) for it in scripts) else "tell"]

    async def _find_means(self, kinds: Sequence[str]) -> ToolSpec | None:
        """Reads the file or loads the skill that the request needs, or gives the tool."""
        files, desk = self._files, self._desk
        tools = {it.name.rpartition("__")[2]: it for it in self._tools()}
        skills = [] if desk.skills else self._skills()
        paths = {} if desk.skills else await files.candidates(desk.brief)
        paths = {it: words for it, words in paths.items() if words or kinds != ["outside"]}
        recent = files.named_in(" ".join(it.text for it in reversed(desk.earlier)))
        about = dict.fromkeys(recent, " (just now spoken of)")
        about = {it: f" (mentions {words})" if words else "" for it, words in paths.items()} | about
        about |= dict.fromkeys(skills, ": instructions for this kind of work")
        about |= {name: f": {one_line(it.description, 120)}" for name, it in tools.items()}
        chosen = await self._pick(about) if about else "none"
        if chosen in tools:
            return tools[chosen]
        if chosen in skills:
            await self._stage.call(("load_skill", {"id": chosen}))
        elif chosen != "none":
            await files.read([chosen])
        return None

    def _skills(self) -> list[str]:
        """Those whose words fit, and then those that `load_skill` lists."""
        notes = (it.details for it in self._stage.notes() if isinstance(it.details, Candidates))
        loaders = (it.schema for it in self._stage.request.tools if it.name == "load_skill")
        listed = [name for it in loaders for name in it["properties"]["id"].get("enum", ())]
        return list(dict.fromkeys([*(name for it in notes for name in it.ids), *listed]))[
            :_MOST_MEANS
        ]

    def _tools(self) -> Sequence[ToolSpec]:
        """The further tools that fit the request's words, or for which there was room."""
        permitted = self._session.tools.permitted()
        offered = (permitted.get(it.name) for it in reversed(self._stage.request.tools))
        return [it for it in offered if it and it.tier in (None, "if_room")][:_MOST_MEANS]

    async def _pick(self, about: dict[str, str]) -> str:
        listing = "\n".join(f"- {name}{text}" for name, text in about.items())
        text = f"{listing}\n\nRequest: {self._desk.brief}"
        return await choose(self._stage, questions.SOURCE, text, ["none", *about])

    async def _target(self, among: Sequence[str] | None = None) -> str:
        paths = list(self._files.texts if among is None else among)
        if not paths:
            raise NotDone("I could not tell which file you mean, so I did nothing. Please name it.")
        if len(paths) == 1:
            return paths[0]
        return await self._ask(questions.TARGET, paths)

    async def _new_name(self) -> str:
        instruction = "Give a short name for the new file. Reply with only the name."
        name, _ = await self._desk.write([], instruction, tokens=20)
        name = name.strip(" `\"'\n")
        if not re.fullmatch(r"[\w.][\w.-]{0,60}", name) or name in self._files.paths:
            raise NotDone("I could not tell what to call the file, so I made none. Please name it.")
        return name

    async def _fix(self) -> str:
        """With a test to go by, it tries until that passes. Without one, it is a plain change."""
        files = self._files
        may_run = not files.texts or any(it.endswith(_PROGRAMS) for it in files.texts)
        command = await self._jobs.command("runs the failing test") if may_run else ""
        failure = await self._jobs.test(command) if _runs_a_program(command) else None
        if failure is None or not failure.is_error:
            return await self._jobs.change(await self._target(), adds=False)
        tests = files.named_in(command)
        blamed = (it for it in files.named_in(failure.text) if it in files.paths)
        await files.read([*tests, *blamed])
        words = set(re.findall(r"\w+", " ".join(files.texts.get(it, "") for it in tests)))
        used = [it for it in files.paths if PurePath(it).stem in words and it not in tests]
        await files.read(used[:3])
        suspects = [it for it in files.texts if it not in tests] or list(files.texts)
        return await self._jobs.repair(await self._target(suspects), command, failure)

    async def _answer(self, *, counts: bool) -> str:
        text = await self._answers.write(counts=counts)
        # An answer to a mere question has nothing to claim, unless earlier turns suggest it.
        missed = not self._reports and not counts and await self._is_action_wanted()
        may_claim = missed or self._reports or self._desk.earlier
        if not text.strip() or (may_claim and await self._answers.claims_a_deed(text)):
            self._stage.take_back_shown()
            if not self._reports:
                raise NotDone("I could not work out how to do that. No file was touched.")
            return ""
        return text + ("\n\n(No file was touched.)" if missed else "")


def _is_arithmetic(kind: str, task: str) -> bool:
    return kind == "count" and len(re.findall(r"\d+", task)) > 1


def _runs_a_program(command: str) -> bool:
    """Whether it only starts one of the project's own programs, or its tests."""
    return bool(re.fullmatch(_RUNS_A_PROGRAM, command)) and not re.search(r"[;&|`$>]", command)
