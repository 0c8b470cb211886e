"""One guided turn: what is wanted, what it is about, the jobs, and the answer."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from ferrule.contracts.details import Candidates
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import ToolSpec
from ferrule.features.guided import questions
from ferrule.features.guided.desk import NotDone, TurnMaterial
from ferrule.features.guided.jobs import GuidedJobs
from ferrule.features.guided.looking import WorkspaceFiles
from ferrule.features.guided.questions import KINDS, WISHES, ModelQuestion, choose
from ferrule.features.guided.stage import GuidedStage
from ferrule.policy import Policy

_CHANGING = ("change", "add", "create", "fix", "move")
_PAIRS = ("change run", "add run", "create run", "run change", "run add", "run create")
_MOST_MEANS = 8
_RUNS_A_PROGRAM = (
    r"(python[\d.]*|(ba)?sh|node|ruby|perl|php)( -[BuWv])* [\w./][\w./-]*\.\w+( .*)?|"
    r"\./[\w./-]+( .*)?|(python[\d.]* -m )?(pytest|unittest)( .*)?|"
    r"(npm|yarn|pnpm|cargo|go|make) (run )?(test|check|build|lint)( .*)?"
)
_PROGRAMS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".php", ".go", ".rs")
_NO_MEANS = "I can't do that here: it needs live data or a service, and I have no tool for it."


class GuidedTurn:
    def __init__(self, stage: GuidedStage, session: SessionContext, policy: Policy) -> None:
        self._stage = stage
        self._session = session
        self._policy = policy
        self._files = WorkspaceFiles(stage, session.workspace, policy.is_closed)
        self._desk = TurnMaterial(stage, self._files)
        self._jobs = GuidedJobs(stage, self._desk)
        self._reports: list[str] = []
        self._wish = ""

    async def run(self) -> str:
        """The answer. All that it says of changes and runs is written from their results."""
        try:
            answer = await self._work()
        except NotDone as fault:
            return "\n\n".join([*self._reports, str(fault)])
        return "\n\n".join(filter(None, [answer, *self._reports]))

    async def _work(self) -> str:
        files, desk = self._files, self._desk
        await files.survey()
        kinds = (await self._ask(questions.KIND, (*KINDS, *_PAIRS))).split()
        named, missing = files.named_in(desk.task), files.missing_in(desk.task)
        if set(kinds) & set(_CHANGING):
            kinds = await self._confirmed(kinds, has_new_name=bool(named and missing))
        await files.read(named)
        if files.faults and not files.texts and kinds[0] not in ("run", "move"):
            raise NotDone(" ".join(files.faults))
        if not named and not (missing and {"add", "create"} & set(kinds)):
            if tool := await self._find_means(kinds):
                self._reports.append(await self._jobs.use(tool))
                return await self._answer()
            if missing and not files.texts and kinds[0] in ("change", "fix"):
                raise NotDone(f"I could not find {missing[0]} here, so I did nothing.")
        if desk.skills and kinds[0] in ("tell", "outside"):
            kinds = await self._kinds_by_skill()
        for kind in kinds:
            await self._do(kind, missing)
        return await self._answer() if kinds[-1] not in _CHANGING or not self._reports else ""

    async def _do(self, kind: str, missing: Sequence[str]) -> None:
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
            command = await self._jobs.command(
                "renames, moves, copies or deletes the file", of_program=False
            )
            reports.append(await self._jobs.run(command))
        elif kind == "run":
            command = await self._jobs.command(
                "runs it" if reports else "does this", of_program=True
            )
            is_harmless = self._policy.is_read_only(command) or _runs_a_program(command)
            if is_harmless or await self._is_action_wanted():
                reports.append(await self._jobs.run(command))
                await files.survey()
        elif not (files.texts or self._desk.skills or self._desk.news or self._desk.earlier):
            if missing and await self._needs_data():
                raise NotDone(f"I could not find {missing[0]} here.")
            if kind == "outside" or await self._needs_data():
                raise NotDone(_NO_MEANS)
        elif kind == "outside" and not files.texts and not self._desk.skills:
            raise NotDone(_NO_MEANS)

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
        paths = {} if kinds == ["outside"] or desk.skills else await files.candidates(desk.brief)
        recent = files.named_in(" ".join(it.text for it in reversed(desk.earlier)))
        about = dict.fromkeys(recent, " (just now spoken of)")
        about = {it: f" (mentions {words})" if words else "" for it, words in paths.items()} | about
        about |= dict.fromkeys(skills, ": instructions for this kind of work")
        about |= {name: f": {one_line(it.description, 120)}" for name, it in tools.items()}
        chosen = await self._pick(about, may_decline=True) if about else "none"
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

    async def _pick(self, about: dict[str, str], *, may_decline: bool, aim: str = "") -> str:
        listing = "\n".join(f"- {name}{text}" for name, text in about.items())
        choices = [*(["none"] if may_decline else []), *about]
        text = f"{listing}\n\nRequest: {self._desk.brief}{aim}"
        return await choose(self._stage, questions.SOURCE, text, choices)

    async def _target(self, among: Sequence[str] | None = None) -> str:
        paths = list(self._files.texts if among is None else among)
        if not paths:
            raise NotDone("I could not tell which file you mean, so I did nothing. Please name it.")
        if len(paths) == 1:
            return paths[0]
        about = dict.fromkeys(paths, "")
        return await self._pick(about, may_decline=False, aim="\nWhich file is to be edited?")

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
        command = (
            await self._jobs.command("runs the failing test", of_program=True) if may_run else ""
        )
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

    async def _answer(self) -> str:
        desk = self._desk
        material = list(desk.results or desk.shown())
        source = " from the above" if material else ""
        instruction = f"Answer briefly{source}, in the language of the request."
        text, is_whole = await desk.write(material, instruction, tokens=500, shown=True)
        # An answer to a mere question has nothing to claim, unless earlier turns suggest it.
        missed = not self._reports and await self._is_action_wanted()
        may_claim = missed or self._reports or desk.earlier
        if not text.strip() or (may_claim and await self._claims(text)):
            self._stage.take_back_shown()
            if not self._reports:
                raise NotDone("I could not work out how to do that. No file was touched.")
            return ""
        return (
            text + ("" if is_whole else " […]") + ("\n\n(No file was touched.)" if missed else "")
        )

    async def _claims(self, text: str) -> bool:
        return (
            await choose(self._stage, questions.CLAIM, one_line(text, 400), ("yes", "no")) == "yes"
        )


def _runs_a_program(command: str) -> bool:
    """Whether it only starts one of the project's own programs, or its tests."""
    return bool(re.fullmatch(_RUNS_A_PROGRAM, command)) and not re.search(r"[;&|`$>]", command)
