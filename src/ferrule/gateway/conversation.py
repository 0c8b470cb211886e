"""The server's side of MCP, over any transport: with a handshake, or stateless."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from ferrule import __version__
from ferrule.contracts.errors import FerruleError, in_words
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.gateway import content, questions
from ferrule.gateway.gateway import Gateway, Requester
from ferrule.gateway.skills import SkillShelf
from ferrule.gateway.tools import Listing, ToolDesk
from ferrule.mcpclient import protocol
from ferrule.mcpclient import skills as skills_wire
from ferrule.mcpclient.peer import Request, RpcError
from ferrule.mcpclient.protocol import HANDSHAKE_REVISIONS, STATELESS_REVISION

_ABOUT = {"name": "ferrule", "version": __version__}
_WATCH_SECONDS = 3
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}
_WITH_HANDSHAKE_ONLY = ("initialize", "ping")
_CALLS = ("tools/call", "prompts/get", "resources/read")


def is_stateless(method: object, params: Json) -> bool:
    return method == "server/discover" or protocol.REVISION_KEY in table(params, "_meta")


class Conversation:
    """Answers one client. Stateless clients say all in each request, so one can be `shared`."""

    def __init__(
        self, gateway: Gateway, listing: Listing | None, *, shared: bool = False, code: bool = False
    ) -> None:
        self.gateway = gateway
        self._skills = SkillShelf(gateway)
        self._tools = ToolDesk(gateway, self._skills, listing, shared=shared, code=code)
        self._rounds = questions.Rounds()
        self._capabilities: Json = {}
        self._lists: dict[str, object] = {}
        """The tools and the prompts, as the client last had them."""

    async def answer(self, request: Request) -> Json:
        try:
            if is_stateless(request.method, request.params):
                return await self._answer_stateless(request)
            elicit = partial(request.peer.request, questions.ELICIT)
            return await self._result(request, self._capabilities, elicit)
        except (FerruleError, OSError) as error:
            text = self.gateway.project.redactor(in_words(error))
            raise RpcError(protocol.INTERNAL_ERROR, text) from None

    def hear(self, method: str, params: Json) -> None:
        """No notification of a client changes anything here."""

    def complain(self, text: str) -> None:
        self.gateway.project.warn(self.gateway.project.redactor(text))

    def closed(self, error: Exception) -> None:
        """A conversation may outlast one peer, so its transport calls `close`."""

    def close(self) -> None:
        self._rounds.close()

    async def watch(self, tell: Callable[[str], None]) -> NoReturn:
        """Tells of each change to a list that the client has had. Nothing relies on its heeding."""
        told = dict[str, object]()
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            offer = await self.gateway.offer(thorough=False)
            now = {"tools": self._tools.listed(offer), "prompts": content.listed_prompts(offer)}
            for kind, had in self._lists.items():
                if now[kind] != had and now[kind] != told.get(kind):
                    tell(kind)
                told[kind] = now[kind]

    async def _answer_stateless(self, request: Request) -> Json:
        method, meta = request.method, table(request.params, "_meta")
        revision, capabilities = (
            meta.get(protocol.REVISION_KEY),
            meta.get(protocol.CAPABILITIES_KEY),
        )
        if not (isinstance(revision, str) and isinstance(capabilities, dict)):
            text = f"_meta needs {protocol.REVISION_KEY} and {protocol.CAPABILITIES_KEY}."
            raise RpcError(protocol.INVALID_PARAMS, text)
        if revision != STATELESS_REVISION:
            known = {"supported": [STATELESS_REVISION], "requested": revision}
            raise RpcError(protocol.UNSUPPORTED_REVISION, "Unsupported protocol version", known)
        if method in _WITH_HANDSHAKE_ONLY:
            raise _unknown(method)
        work = partial(self._result, request, capabilities)
        result = await self._rounds.answer(method, request.params, work)
        if "resultType" not in result:
            is_cacheable = method not in ("tools/call", "prompts/get")
            result = {"resultType": "complete", **result, **(_UNCACHED if is_cacheable else {})}
        return result | {"_meta": table(result, "_meta") | {protocol.SERVER_KEY: _ABOUT}}

    async def _result(self, request: Request, capabilities: Json, elicit: questions.Elicit) -> Json:
        params = request.params
        if request.method in _CALLS:
            ask = partial(questions.ask, elicit) if questions.can_be_asked(capabilities) else None
            return await self._call(request.method, params, Requester(request.report, ask))
        match request.method:
            case "initialize":
                self._capabilities, wanted = (
                    table(params, "capabilities"),
                    params.get("protocolVersion"),
                )
                revision = wanted if wanted in HANDSHAKE_REVISIONS else HANDSHAKE_REVISIONS[-1]
                return {"protocolVersion": revision, "serverInfo": _ABOUT, **await self._greeting()}
            case "server/discover":
                return {"supportedVersions": [STATELESS_REVISION], **await self._greeting()}
            case "ping":
                return {}
            case protocol.LISTEN:
                await self._listen(request)
        return await self._listing(request.method, params)

    async def _listing(self, method: str, params: Json) -> Json:
        gateway = self.gateway
        match method:
            case "tools/list":
                self._lists["tools"] = self._tools.listed(await gateway.offer())
                return {"tools": self._lists["tools"]}
            case "prompts/list":
                self._lists["prompts"] = content.listed_prompts(await gateway.offer())
                return {"prompts": self._lists["prompts"]}
            case "resources/list":
                page = await self._skills.resources(cursor := params.get("cursor"))
                theirs = [] if cursor else await content.listed_resources(gateway, "uri")
                return page | {"resources": theirs + page["resources"]}
            case "resources/templates/list":
                return {"resourceTemplates": await content.listed_resources(gateway, "uriTemplate")}
            case skills_wire.LIST:
                return await self._skills.entries(params.get("cursor"))
            case skills_wire.GET:
                return await self._skills.entry(_text(params, "uri"))
            case skills_wire.READ_DIRECTORY:
                return await self._skills.directory(_text(params, "uri"))
        raise _unknown(method)

    async def _call(self, method: str, params: Json, requester: Requester) -> Json:
        if method == "resources/read":
            uri = _text(params, "uri")
            ours = await self._skills.read(uri, requester)
            return ours or await content.read_resource(self.gateway, uri, requester)
        name, arguments = _text(params, "name"), params.get("arguments") or {}
        if not isinstance(arguments, dict):
            raise RpcError(protocol.INVALID_PARAMS, "`arguments` must be an object.")
        if method == "tools/call":
            return await self._tools.call(name, arguments, requester)
        return await content.get_prompt(self.gateway, name, arguments, requester)

    async def _greeting(self) -> Json:
        """Resources are declared only if there are any, since clients add tools for them."""
        offer = await self.gateway.offer()
        capabilities: Json = {"tools": {"listChanged": True}, "prompts": {"listChanged": True}}
        if (await self._skills.fresh_skills()).skills or content.with_resources(offer):
            extension = {skills_wire.EXTENSION: {"directoryRead": True}}
            capabilities |= {"resources": {}, "extensions": extension}
        for text in offer.concerns():
            self.gateway.session.notify(text)
        said = self.gateway.project.redactor(self._tools.instructions(offer))
        return {"capabilities": capabilities, **({"instructions": said} if said else {})}

    async def _listen(self, request: Request) -> NoReturn:
        asked, mark = (
            table(request.params, "notifications"),
            {protocol.SUBSCRIPTION_KEY: request.id},
        )
        kinds = {it: True for it in ("toolsListChanged", "promptsListChanged") if asked.get(it)}
        agreed = {"notifications": kinds, "_meta": mark}
        request.peer.notify("notifications/subscriptions/acknowledged", agreed)

        def tell(kind: str) -> None:
            if f"{kind}ListChanged" in kinds:
                request.peer.notify(f"notifications/{kind}/list_changed", {"_meta": mark})

        await self.watch(tell)


def _text(params: Json, key: str) -> str:
    if not isinstance(value := params.get(key), str):
        raise RpcError(protocol.INVALID_PARAMS, f"`{key}` must be a string.")
    return value


def _unknown(method: str) -> RpcError:
    return RpcError(protocol.METHOD_NOT_FOUND, f"Method not found: {method[:100]}")
