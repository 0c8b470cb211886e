"""`list_skills` and `load_skill`."""

from collections.abc import Callable, Sequence

from ferrule.contracts.effects import ReadPath, UseSkill
from ferrule.contracts.errors import FerruleError, ToolError
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.text import count, one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, ToolSpec, parameters
from ferrule.features.skills import content, served
from ferrule.features.skills.library import Library
from ferrule.features.skills.listing import line
from ferrule.features.skills.loader import BODY_SHARE, Loader
from ferrule.features.skills.snapshot import Skill

MAX_PAGE_BYTES = 40_000
"""Below the size at which a result is saved to a file."""

_PAGE_SKILLS = {"tiny": 10, "lean": 25, "full": 50}
_RANKED_SKILLS = {"tiny": 5, "lean": 8, "full": 10}


class SkillTools:
    def __init__(
        self,
        session: SessionContext,
        library: Library,
        loader: Loader,
        named: Callable[[list[str]], None],
    ) -> None:
        """`named` hears of the ids that a result has shown to the model."""
        self._session = session
        self._library = library
        self._loader = loader
        self._named = named

    def build(self, candidates: Sequence[str]) -> tuple[Tool, ...]:
        """Small models pick the right id far more often from an enum of `candidates`."""
        choice = {"type": "string", "enum": list(candidates)} if candidates else "string"
        load = Tool(
            "load_skill",
            "Load a skill's instructions, or with path one of its files.",
            parameters("id", id="string", path="string", offset="integer", limit="integer"),
            self._prepare_load,
            tier="tiny",
            brief=ToolSpec("load_skill", "Load a skill.", parameters("id", id=choice)),
            aliases=("skill_load",),
            synonyms=("skill",),
            group="skills",
        )
        search = Tool(
            "list_skills",
            "Search the skills by keywords, or list them.",
            parameters(query="string", offset="integer"),
            self._prepare_list,
            tier="lean",
            group="skills",
        )
        return load, search

    def _prepare_list(self, arguments: Json) -> PreparedCall:
        query = (arguments.get("query") or "").strip()

        async def run() -> Output:
            start = max(arguments.get("offset") or 0, 0)
            return Output(await self._ranked(query, start) if query else self._paged(start))

        return PreparedCall(one_line(query), run, parallel=True)

    async def _ranked(self, query: str, start: int) -> str:
        visible = self._library.snapshot().for_model
        limit = start + _RANKED_SKILLS[self._session.model.tier]
        found = await self._library.index.offload(lambda: visible.search(query, limit))
        return self._lines(found[start:]) or "No skill matches. Try other words, or no query."

    def _paged(self, start: int) -> str:
        skills = self._library.snapshot().for_model.ordered
        end = start + _PAGE_SKILLS[self._session.model.tier]
        text = self._lines(skills[start:end]) or f"The list ends at {count(len(skills), 'skill')}."
        if end < len(skills):
            text += f"\n{len(skills) - end:,} more. Give a query, or offset {end}."
        return text

    def _lines(self, skills: Sequence[Skill]) -> str:
        self._named([skill.id for skill in skills])
        size = min(self._page_size() // (len(skills) + 2), 600)
        return "\n".join(line(skill, size - len(skill.id)) for skill in skills)

    def _prepare_load(self, arguments: Json) -> PreparedCall:
        name = arguments.get("path") or ""
        offset, limit = arguments.get("offset") or 1, max(arguments.get("limit") or 0, 0)
        try:
            skill = self._skill(arguments["id"])
            whole = name.lower().removeprefix("./") in ("", ".", "skill.md")
            path = None if whole or skill.served else content.resource_path(skill, name)
        except FerruleError as error:
            raise ToolError(str(error)) from None

        async def run() -> Output:
            try:
                if whole and offset <= 1 and not limit:
                    return await self._load(skill)
                if skill.served:
                    text = await served.text_of(skill.served, "" if whole else name)
                elif path:
                    text = content.with_folders(skill, content.resource(path))
                else:
                    text = content.body(skill)
                target = skill.id if whole else f"{skill.id}, path {name}"
                return Output(content.page(text, self._page_size(), target, offset, limit))
            except FerruleError as error:
                raise ToolError(str(error)) from None

        use = UseSkill(skill.id)
        if path:
            return PreparedCall(
                one_line(f"{skill.id} {name}"), run, (use, ReadPath(path)), parallel=True
            )
        return PreparedCall(one_line(f"{skill.id} {'' if whole else name}", 200), run, (use,))

    def _skill(self, name: str) -> Skill:
        snapshot = self._library.snapshot()
        skill = (
            snapshot.all.skills.get(name)
            or snapshot.for_model.find(name)
            or snapshot.all.find(name)
        )
        if skill is None:
            return snapshot.for_model.get(name)
        if not skill.traits.model_invocable and not self._loader.has(skill):
            raise ToolError(f"Only the user can start the skill {skill.id}, with /{skill.id}.")
        return skill

    async def _load(self, skill: Skill) -> Output:
        if note := await self._loader.filled_note(skill, "the model asked for it", None):
            return Output(f"Loaded {skill.id}.", notes=(note,))
        return Output(f"The skill {skill.id} is already loaded above. Follow it now.")

    def _page_size(self) -> int:
        return min(self._session.model.share(BODY_SHARE), MAX_PAGE_BYTES)
