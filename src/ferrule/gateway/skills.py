"""The project's skills: `load_skill`, and their files under the Skills over MCP extension."""

import asyncio
import base64
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import quote

import msgspec
from msgspec import Struct

from ferrule.contracts.effects import ReadPath, UseSkill
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.tools import Output, PreparedCall, Tool, ToolSpec, parameters
from ferrule.features.skills import content
from ferrule.features.skills.snapshot import Selection, Skill
from ferrule.gateway.gateway import Gateway, Requester
from ferrule.gateway.results import other_result, redacted_bytes
from ferrule.mcpclient import protocol
from ferrule.mcpclient import skills as wire
from ferrule.mcpclient.peer import RpcError
from ferrule.skillfile import MANIFEST
from ferrule.skillfile.frontmatter import as_json

LOAD_SKILL = ToolSpec(
    "load_skill",
    "Load a skill, or with path one of its files.",
    parameters("id", id="string", path="string", offset="integer"),
)
SCHEME = "skill://"

_PAGE_BYTES = 60_000
"""Claude Code cuts a result at about 25,000 tokens."""
_PAGE_SKILLS = 100
_LEGAL_NAME = r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*"


class _Served(Struct, frozen=True):
    skill: Skill
    root: str
    """The URI of its folder."""
    frontmatter: Json
    files: dict[str, Path]
    """By their paths within the folder."""

    def uri(self, name: str) -> str:
        return f"{self.root}/{quote(name)}"

    def resource(self, name: str) -> Json:
        about = {"uri": self.uri(name), "name": name.rpartition("/")[2], "mimeType": _type(name)}
        told = {key: self.frontmatter[key] for key in ("name", "description")}
        return about | told if name == MANIFEST else about


class SkillShelf:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._project = gateway.project

    def skills(self) -> Selection:
        """Those that a model may load."""
        return self._project.skills.snapshot().for_model

    async def fresh_skills(self) -> Selection:
        snapshot = await self._project.skills.refresh()
        self._project.skills.report()
        return snapshot.for_model

    async def load_tool(self) -> Tool:
        """It runs none of the commands in a skill's body, since the gateway has no shell."""
        await self.fresh_skills()
        return _loading(self._prepare_load)

    def _prepare_load(self, arguments: Json) -> PreparedCall:
        everything = self._project.skills.snapshot().all
        skill = everything.find(arguments["id"]) or self.skills().get(arguments["id"])
        if not skill.traits.model_invocable:
            raise FerruleError(f"Only the user can start the skill {skill.id}.")
        name, offset = arguments.get("path") or "", arguments.get("offset") or 1
        is_body = name.lower().removeprefix("./") in ("", ".", "skill.md")
        path = None if is_body else content.resource_path(skill, name)

        async def run() -> Output:
            if path:
                text = content.with_folders(skill, content.resource(path))
                return Output(content.page(text, _PAGE_BYTES, f"{skill.id}, path {name}", offset))
            text = content.page(content.body(skill), _PAGE_BYTES, skill.id, offset)
            return Output(content.instructions(skill, text, _PAGE_BYTES) if offset <= 1 else text)

        return PreparedCall(
            skill.id, run, (UseSkill(skill.id), *([ReadPath(path)] if path else []))
        )

    # The extension.

    async def entries(self, cursor: object) -> Json:
        served, more = await self._page(cursor)
        return {"skills": await asyncio.to_thread(lambda: [*map(self._entry, served)]), **more}

    async def resources(self, cursor: object) -> Json:
        served, more = await self._page(cursor)
        return {"resources": [it.resource(MANIFEST) for it in served], **more}

    async def entry(self, uri: str) -> Json:
        served = await self._holder(uri)
        if served is None or uri != served.uri(MANIFEST):
            raise _absent("skill", uri)
        return {"skill": await asyncio.to_thread(self._entry, served)}

    async def directory(self, uri: str) -> Json:
        served, children = await self._holder(uri), dict[str, Json]()
        for name in served.files if served else ():
            if served and (whole := served.uri(name)).startswith(f"{uri}/"):
                child, is_folder, _ = whole.removeprefix(f"{uri}/").partition("/")
                folder = {"uri": f"{uri}/{child}", "name": child, "mimeType": wire.DIRECTORY_TYPE}
                children[child] = folder if is_folder else served.resource(name)
        if not children:
            raise _absent("folder", uri)
        return {"resources": list(children.values())}

    async def read(self, uri: str, requester: Requester) -> Json | None:
        """None if it is no file of these skills. Rules and hooks see a call of `load_skill`."""
        served = await self._holder(uri)
        names = [it for it in served.files if served.uri(it) == uri] if served else []
        if not (served and names):
            return None
        name, skill = names[0], served.skill

        async def run() -> Output:
            data = self._bytes(served.files[name])
            try:
                held = {"text": data.decode()}
            except UnicodeDecodeError:
                held = {"blob": base64.b64encode(data).decode()}
            contents = [{"uri": uri, "mimeType": _type(name), **held}]
            return Output(held.get("text", ""), original={"contents": contents})

        prepared = PreparedCall(uri, run, (UseSkill(skill.id),))
        tool = _loading(lambda _: prepared)
        output = await self._gateway.call(tool, {"id": skill.id, "path": name}, requester)
        return other_result(output, "contents", self._project.redactor)

    async def _page(self, cursor: object) -> tuple[list[_Served], Json]:
        if cursor is not None and not re.fullmatch(r"[0-9]{1,9}", str(cursor)):
            raise RpcError(protocol.INVALID_PARAMS, "The cursor is not one that was given out.")
        skills, start = (await self.fresh_skills()).ordered, int(str(cursor or 0))
        end = start + _PAGE_SKILLS
        more = {"nextCursor": str(end)} if end < len(skills) else {}
        return self._all_served(skills[start:end]), more

    async def _holder(self, uri: str) -> _Served | None:
        if not uri.startswith(SCHEME):
            return None
        first = uri.removeprefix(SCHEME).partition("/")[0]
        skills = [it for it in (await self.fresh_skills()).ordered if _host(it) == first]
        served = self._all_served(skills)
        return next((it for it in served if f"{uri}/".startswith(f"{it.root}/")), None)

    def _all_served(self, skills: Iterable[Skill]) -> list[_Served]:
        served = []
        for skill in skills:
            try:
                served.append(self._served(skill))
            except (FerruleError, OSError) as error:
                self._project.warn(f"Only load_skill offers the skill {skill.id}: {error}")
        return served

    def _served(self, skill: Skill) -> _Served:
        """The extension takes only skills that follow the Agent Skills specification."""
        files = {MANIFEST: Path(skill.file.real)}
        for name in content.files_in(skill.file.folder) if skill.file.folder else ():
            path = Path(skill.file.folder, name).resolve()
            is_own = path.is_relative_to(skill.file.folder) and path.is_file()
            if is_own and name.lower() != "skill.md" and not self._project.policy.is_closed(path):
                files[name] = path
            if len(files) > wire.MAX_FILES:
                raise FerruleError(f"it has more than {wire.MAX_FILES} files.")
        if sum(it.stat().st_size for it in files.values()) > wire.MAX_BYTES:
            raise FerruleError(f"it is larger than {wire.MAX_BYTES >> 20} MiB.")
        head = as_json(self._bytes(files[MANIFEST]).decode(errors="replace"))
        name, about = head.get("name", ""), head.get("description")
        if not (
            isinstance(name, str) and re.fullmatch(_LEGAL_NAME, name) and isinstance(about, str)
        ):
            raise FerruleError("its frontmatter needs a description, and a name in lower case.")
        root = SCHEME + (name if name == skill.id else f"{_host(skill)}/{name}")
        return _Served(skill, root, head, files)

    def _entry(self, served: _Served) -> Json:
        files = (
            wire.SkillResource.of(served.uri(name), self._bytes(path))
            for name, path in served.files.items()
        )
        entry = wire.SkillEntry(served.uri(MANIFEST), served.frontmatter, tuple(files))
        return dict(msgspec.to_builtins(entry))

    def _bytes(self, path: Path) -> bytes:
        """As they are served, so that their digest holds."""
        return redacted_bytes(path.read_bytes(), self._project.redactor)


def _loading(prepare: Callable[[Json], PreparedCall]) -> Tool:
    return Tool(LOAD_SKILL.name, "", LOAD_SKILL.schema, prepare, aliases=("skill_load",))


def _host(skill: Skill) -> str:
    return quote(skill.id.replace(":", "."), safe="")


def _type(name: str) -> str:
    import mimetypes

    known = "text/markdown" if name.endswith(".md") else mimetypes.guess_type(name)[0]
    return known or "application/octet-stream"


def _absent(what: str, uri: str) -> RpcError:
    return RpcError(protocol.INVALID_PARAMS, f"There is no {what} at {uri[:300]}", {"uri": uri})
