"""What the model is told about the tools. The catalog itself is imported on their first use."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.catalog.folders.layout import LOCKFILE
from ferrule.catalog.storage.synced import unsynced
from ferrule.config.places import Places
from ferrule.contracts.blocks import Block
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import (
    Extension,
    Finding,
    SessionContext,
    SlashCommand,
)
from ferrule.contracts.messages import Json
from ferrule.contracts.setup import LeftOut
from ferrule.contracts.tools import PreparedCall, Tool, parameters

if TYPE_CHECKING:
    from ferrule.catalog.service import Catalog
    from ferrule.features.capabilities.actions import Actions

_SOURCE = {
    "type": "object",
    "description": "One of {type:local,path}, {type:git,repository,ref?,subdirectory?}, "
    "{type:npm|pypi,package,bin?,args?,env?}, {type:mcp-config,config}, "
    "{type:preset,preset:playwright-browser}",
}
_GRANTS: Json = {
    "allowTools": {"type": ["array", "object"], "items": {"type": "string"}},
    "toolPermission": {"type": "string", "enum": ["read", "write", "exec"]},
}
_KIND = {"type": "string", "enum": ["skill", "mcp", "plugin"]}
_PROVIDER = {"type": "string", "description": "skills-sh, clawhub, mcp-registry or an added one"}
_CHOICE: Json = {"only": {"type": "array", "items": {"type": "string"}}, "all": "boolean"}
_TOOLS: tuple[tuple[str, str, Json], ...] = (
    ("capability_list", "List the installed skills, plugins and MCP servers.", parameters()),
    (
        "capability_inspect",
        "Check a source before an install. Changes nothing.",
        parameters("source", kind=_KIND, source=_SOURCE, **_CHOICE),
    ),
    (
        "capability_install",
        "Install a skill, plugin, MCP server or the browser. Set activate to use it here now.",
        parameters(
            "source",
            kind=_KIND,
            id="string",
            source=_SOURCE,
            activate="boolean",
            reason="string",
            **_CHOICE,
            **_GRANTS,
        ),
    ),
    (
        "capability_assign",
        "Assign an installed skill, plugin or MCP server to this project, and grant its tools.",
        parameters("id", id="string", activate="boolean", **_GRANTS),
    ),
    (
        "capability_remove",
        "Remove a skill, plugin or MCP server from this project, or uninstall it.",
        parameters("id", id="string", uninstall="boolean"),
    ),
    (
        "marketplace_search",
        "Search a marketplace for skills, plugins or MCP servers.",
        parameters("query", query="string", provider=_PROVIDER, limit="integer"),
    ),
    (
        "marketplace_read",
        "Read a marketplace entry, and get its descriptor for capability_install.",
        parameters("provider", "id", provider=_PROVIDER, id="string"),
    ),
)


class Capabilities(Extension):
    def __init__(
        self,
        session: SessionContext,
        places: Places,
        catalog: Callable[[], "Catalog"],
        is_closed: Callable[[Path], bool],
    ) -> None:
        self._is_closed = is_closed
        self._session = session
        self._places = places
        self._catalog = catalog
        self._tools = tuple(self._tool(*described) for described in _TOOLS)

    async def start(self) -> None:
        for finding in self.findings():
            self._session.notify(f"{finding.text} {finding.fix}".strip())

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def commands(self) -> Sequence[SlashCommand]:
        async def show(_: str) -> Sequence[Block]:
            return self._actions.overview()

        return (
            SlashCommand("capabilities", "Show the installed skills, plugins and servers", show),
        )

    def findings(self) -> Sequence[Finding]:
        try:
            names = ", ".join(unsynced(self._places))
        except FerruleError as error:
            return (Finding("catalog", "warning", str(error)),)
        text = f"The lockfile is not synced: {names}."
        return (Finding("catalog", "warning", text, "Run `ferrule sync`."),) if names else ()

    def unavailable(self) -> Sequence[LeftOut]:
        try:
            if not unsynced(self._places):
                return ()
            from ferrule.catalog.storage import lockfile

            places = lockfile.project_places(self._places)
            locked = lockfile.read(places)
            return [
                LeftOut(name, locked[name].kind, f"{name} {why}. Run `ferrule sync`.")
                for name, why in lockfile.differences(places).items()
                if name in locked
            ]
        except FerruleError as error:
            return [LeftOut(LOCKFILE, "lockfile", str(error))]

    @cached_property
    def _actions(self) -> "Actions":
        from ferrule.features.capabilities.actions import Actions

        return Actions(self._session, self._catalog(), self._is_closed)

    def _tool(self, name: str, description: str, schema: Json) -> Tool:
        def prepare(arguments: Json) -> PreparedCall:
            return self._actions.plans[name](arguments)

        group = name.partition("_")[0]
        return Tool(
            name,
            description,
            schema,
            prepare,
            gate=0 if name == "capability_list" else 2,
            tier="full" if group == "capability" else None,
            group=group,
            foreground=True,
        )
