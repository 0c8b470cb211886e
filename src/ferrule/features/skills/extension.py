"""Joins the library to a session: the listing, the tools, and the four ways to load a body."""

import asyncio
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from ferrule.contracts.blocks import Block
from ferrule.contracts.details import Candidates
from ferrule.contracts.effects import ReadPath, RunCommand, WritePath
from ferrule.contracts.errors import FerruleError, Refusal
from ferrule.contracts.events import CALLERS, Caller, Progress, Recorded
from ferrule.contracts.extension import Extension, Finding, SessionContext, SlashCommand, TrustItem
from ferrule.contracts.messages import Json, Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.served import ServedSkill
from ferrule.contracts.setup import LeftOut
from ferrule.contracts.text import count, encodable
from ferrule.contracts.tools import Call, Output, Tool
from ferrule.features.skills import views
from ferrule.features.skills.choosing import CANDIDATES, named_in
from ferrule.features.skills.library import SHOWN_PROBLEMS, Library
from ferrule.features.skills.listing import hint, listing
from ferrule.features.skills.loader import Loader
from ferrule.features.skills.snapshot import Skill, SkillSnapshot
from ferrule.features.skills.tools import SkillTools
from ferrule.features.skills.writing import guide_tool
from ferrule.search.matching import match
from ferrule.skillfile.using import use_skill
from ferrule.system.tree.globs import matcher

MAX_ENUM = 24
MAX_LOADS_BY_PATH = 3
MAX_TOUCHED = 50

_WRITES_A_SKILL = r"(?i)\b(as|into|in|write|make|create|add|new)( an?| new)* skill\b"
_MAY_FIT = "If one of these skills fits the task, call load_skill with its id first:"

_matcher = lru_cache(16_384)(matcher)


class Skills(Extension):
    def __init__(
        self,
        session: SessionContext,
        library: Library,
        served: Callable[[], Sequence[ServedSkill]] | None = None,
    ) -> None:
        """`served` gives the skills of MCP servers, which the library has while this is open."""
        self._served = served
        library.served = served or library.served
        self._session = session
        self._library = library
        self._loader = Loader(session)
        self._builder = SkillTools(session, library, self._loader, self._add_candidates)
        self._candidates: list[str] | None = None
        self._guide = (guide_tool(library.places),)
        self._tools: tuple[Tool, ...] = ()
        self._commands: tuple[SkillSnapshot, list[SlashCommand]] | None = None
        self._announced: SkillSnapshot | None = None
        self._started = 0.0

    async def start(self) -> None:
        slow = Progress("skills", "Indexing skills")
        timer = asyncio.get_running_loop().call_later(1, self._session.emit, slow)
        try:
            await self._library.refresh()
        finally:
            timer.cancel()
            if timer.when() <= time.monotonic():
                self._session.emit(replace(slow, finished=True))
        self._library.report()
        self._started = time.monotonic()

    async def close(self) -> None:
        if self._library.served is self._served:
            self._library.served = tuple

    def restore(self) -> None:
        self._candidates, self._tools = None, ()
        self._loader.forget()
        for record in self._session.recorded("skill_packages"):
            self._library.add_package(Path(record["folder"]))

    def tools(self) -> Sequence[Tool]:
        if not (self._announced or self._library.snapshot()).all.skills:
            return self._guide
        self._tools = self._tools or (*self._builder.build(self._enum()), *self._guide)
        return self._tools

    def instructions(self) -> str:
        skills = self._library.snapshot().for_model.ordered
        return listing(skills, self._session.model.tier)[0] if skills else ""

    def shares(self, system_prompt: str) -> Mapping[str, int]:
        known, sizes = self._library.snapshot().all.skills, self._loader.sizes()
        for line in system_prompt.splitlines():
            if (name := line.removeprefix("- ").partition(": ")[0]) in known:
                sizes[name] = sizes.get(name, 0) + len(line.encode())
        return {f"skill {name}": size for name, size in sizes.items()}

    def commands(self) -> Sequence[SlashCommand]:
        snapshot = self._library.snapshot()
        if self._commands is None or self._commands[0] is not snapshot:
            own = SlashCommand(
                "skills", "List, search or show skills", self._show, "[ID|WORDS|why PROMPT]"
            )
            each = (
                SlashCommand(
                    name, s.description, partial(self._invoke, s.id), s.traits.argument_hint, False
                )
                for name, s in (snapshot.all.skills | snapshot.all.by_label).items()
                if s.has_slash and name != own.name
            )
            self._commands = (snapshot, [own, *each])
        return self._commands[1]

    def findings(self) -> Sequence[Finding]:
        snapshot = self._library.snapshot()
        texts = snapshot.problems[:SHOWN_PROBLEMS]
        found = [Finding("skills", "info", count(len(snapshot.all.skills), "skill"))]
        found += [Finding("skills", "warning", encodable(text)) for text in texts]
        if rest := len(snapshot.problems) - len(texts):
            more = count(rest, "more warning")
            found.append(Finding("skills", "warning", more, "ferrule skills check"))
        return found

    def unavailable(self) -> Sequence[LeftOut]:
        skipped = self._library.snapshot().skipped
        return [LeftOut(name, "skill", why) for name, why in skipped.items()]

    def trust_items(self) -> Sequence[TrustItem]:
        return self._library.links()

    async def on_input(self, prompt: Prompt) -> None:
        # Under `-p` the first prompt follows the scan at the start without a pause.
        just_scanned = self._announced is None and time.monotonic() - self._started < 0.02
        snapshot = await self._library.refresh(thorough=not just_scanned)
        self._library.report()
        if re.search(_WRITES_A_SKILL, prompt.text[:20_000]) and not prompt.typed:
            self._session.tools.offer([it.name for it in self._guide])
        if not snapshot.all.skills or prompt.source in ("job", "ferrule"):
            return
        named = named_in(snapshot, prompt.text, prompt.typed, by_user=prompt.source == "user")
        for skill, arguments in named:
            caller = CALLERS.get(prompt.source, "user")
            for note in await self._load(skill, caller, "named in the prompt", arguments):
                self._session.note(note)
        if not named and self._library.auto_match:
            await self._auto_match(prompt.text, snapshot)

    async def before_step(self) -> None:
        snapshot = await self._library.refresh(thorough=False)
        before, self._announced = self._announced, snapshot
        if before and before is not snapshot:
            self._library.report()
            new = [s for s in snapshot.for_model.ordered if s.id not in before.for_model.skills]
            self._hint(f"{count(len(new), 'new skill')} to use with load_skill:", new[:CANDIDATES])

    def on_unknown_tool(self, name: str) -> tuple[Tool, Json] | None:
        """Turns a call of a skill's id, as small models make, into `load_skill`."""
        loader = self._session.tools.permitted().get("load_skill")
        is_skill = name in self._library.snapshot().all.skills
        return (loader, {"id": name}) if loader and is_skill else None

    async def after_tool(self, call: Call, output: Output) -> Output:
        for path in islice(self._touched(call), MAX_TOUCHED):
            for folder in self._library.enter(path):
                self._session.emit(Recorded("skill_packages", {"folder": str(folder)}))
        written = [effect.path for effect in call.effects if isinstance(effect, WritePath)]
        if not written or output.is_error:
            return output
        skills = self._library.snapshot().for_model.ordered
        waiting = [s for s in skills if s.traits.paths and not self._loader.has(s)]
        fitting = [skill for skill in waiting if self._covers(skill, written)]
        loaded = fitting[: MAX_LOADS_BY_PATH if self._loader.has_room() else 0]
        way = encodable(f"its paths match {written[0].name}")
        notes = [note for skill in loaded for note in await self._load(skill, "paths", way)]
        self._hint(_MAY_FIT, fitting[len(loaded) :][:CANDIDATES])
        return replace(output, notes=(*output.notes, *notes))

    def _touched(self, call: Call) -> Iterator[Path]:
        places = self._library.places
        for effect in call.effects:
            if isinstance(effect, ReadPath | WritePath):
                yield effect.path
            elif isinstance(effect, RunCommand):
                from ferrule.policy.named_paths import named_paths

                yield from (
                    it for it, _ in named_paths(effect.command, places.workspace, places.home)
                )

    async def preload(self, skill_id: str) -> None:
        """Gives the model a body with its next message, as if the user had named the skill."""
        skill = (await self._library.refresh()).all.get(skill_id)
        for note in await self._load(skill, "user", "it is being measured", ""):
            self._session.note(note)

    async def _auto_match(self, text: str, snapshot: SkillSnapshot) -> None:
        visible = snapshot.for_model
        found = await self._library.index.offload(
            lambda: match(visible.collection, text, CANDIDATES)
        )
        skills = [visible.ordered[each.position] for each in found]
        clear = (
            found and found[0].clear and (self._loader.has_room() or self._loader.has(skills[0]))
        )
        for note in await self._load(skills.pop(0), "auto_match", "auto-match") if clear else ():
            self._session.note(note)
        self._hint(_MAY_FIT, [skill for skill in skills if not self._loader.has(skill)])

    async def _load(
        self, skill: Skill, caller: Caller, way: str, arguments: str | None = None
    ) -> Sequence[Note]:
        """The body, unless the model has it. Only one that was named is filled in."""

        async def load() -> Output:
            if arguments is None:
                note = await self._loader.note(skill, way)
            else:
                note = await self._loader.filled_note(skill, way, arguments)
            return Output(f"Loaded {skill.id}.", notes=(note,) if note else ())

        if arguments is None and not self._session.spec.has_tool("load_skill"):
            return ()
        try:
            return (await use_skill(self._session, skill.id, caller, load)).notes
        except Refusal:
            raise
        except FerruleError as error:
            self._session.notify(f"The skill {skill.id} was not loaded. {error}")
            return ()

    def _hint(self, head: str, skills: Sequence[Skill]) -> None:
        text, ids = hint(head, skills, self._session.model.tier)
        if ids:
            self._session.note(Note(text, details=Candidates(tuple(ids))))
            self._add_candidates(ids)

    def _covers(self, skill: Skill, written: Sequence[Path]) -> bool:
        """Globs start at the workspace, the project's root, or the folder that has the skill."""
        bases = {self._session.workspace, self._library.root}
        if skill.file.root.source == "workspace":
            bases.add(Path(re.sub(r"/\.\w+(/skills)?$", "", skill.file.root.path) or "/"))
        paths = [os.path.normpath(path) for path in written]
        try:
            return any(any(map(_matcher(base, skill.traits.paths), paths)) for base in bases)
        except FerruleError as error:
            self._session.notify(f"The `paths` of the skill {skill.id} are not used: {error}.")
            return False

    def _enum(self) -> list[str]:
        """The ids that a small model has been told of."""
        if self._session.model.tier != "tiny":
            return []
        if self._candidates is None:
            records = self._session.recorded("skills")
            skills = self._library.snapshot().for_model.ordered
            self._candidates = records[-1]["candidates"] if records else listing(skills, "tiny")[1]
        return self._candidates

    def _add_candidates(self, ids: list[str]) -> None:
        """Adds new ids to the enum. It changes for nothing else, since that costs the cache."""
        known = self._enum()
        if self._session.model.tier == "tiny" and not set(ids) <= set(known):
            self._candidates = [*(old for old in known if old not in ids), *ids][-MAX_ENUM:]
            self._session.emit(Recorded("skills", {"candidates": self._candidates}))
            self._tools = ()

    async def _invoke(self, skill_id: str, arguments: str) -> Prompt:
        """The prompt for `/ID`. `on_input` adds the body, so a refused prompt leaves nothing."""
        skill = (await self._library.refresh()).all.get(skill_id)
        return Prompt(f"Use the skill {skill.id}" + (f": {arguments}" if arguments else "."))

    async def _show(self, words: str) -> Sequence[Block]:
        snapshot = await self._library.refresh()
        skills, (first, _, prompt) = snapshot.all, words.strip().partition(" ")
        if first == "why" and prompt:
            from ferrule.features.skills import why

            explain = partial(why.reasons, snapshot, prompt.strip().strip("'\""))
            return why.blocks(await self._library.index.offload(explain))
        if not words.strip():
            return views.table(skills.ordered)
        search = partial(skills.search, words, 20)
        if not skills.find(words) and (found := await self._library.index.offload(search)):
            return views.table(found)
        return views.details(skills.get(words))
