"""MCP bundles (`.mcpb`): one server with all its files, and the settings that it asks for."""

import asyncio
import hashlib
import io
import os
import re
import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ferrule.catalog.folders.tree import BUNDLE_LIMITS, FileRefused, extract_zip
from ferrule.catalog.marketplaces.server_json import variable_name
from ferrule.catalog.sources.skill import file_findings
from ferrule.catalog.sources.staging import Fetched, StagingFolder
from ferrule.catalog.types.descriptor import Git, Local, describe
from ferrule.catalog.types.reports import Inspection
from ferrule.catalog.types.secrets import refuse_literal_secrets
from ferrule.config.document import parse_document
from ferrule.config.files import read_text
from ferrule.config.key_store import KeyStore
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import one_line
from ferrule.mcpclient import ServerEntry, variables
from ferrule.mcpclient.entry import map_text
from ferrule.mcpclient.review import what_runs
from ferrule.system.secrets.redact import Redactor

_FOLDER = "bundle"
_MANIFEST = "manifest.json"
_SETTING = r"\$\{user_config\.([^}]*)\}"


class _Setting(Struct):
    type: str = ""
    title: str = ""
    description: str = ""
    required: bool = False
    default: Any = None
    multiple: bool = False


class _Launch(Struct):
    command: str = ""
    args: list[str] | None = None
    env: dict[str, str] = {}
    platform_overrides: "dict[str, _Launch]" = {}


class _Server(Struct):
    type: str = ""
    entry_point: str = ""
    mcp_config: _Launch = msgspec.field(default_factory=_Launch)


class _Needs(Struct):
    platforms: list[str] = []
    runtimes: dict[str, str] = {}


class _Manifest(Struct):
    name: str
    server: _Server
    description: str = ""
    license: str = ""
    user_config: dict[str, _Setting] = {}
    compatibility: _Needs = msgspec.field(default_factory=_Needs)


async def fetch_bundle(source: Local | Git, stage: StagingFolder) -> Fetched:
    source, data = await stage.origins.read_file(source, BUNDLE_LIMITS.size)
    root = stage.folder / _FOLDER
    await asyncio.to_thread(extract_zip, io.BytesIO(data), root, BUNDLE_LIMITS)
    if not (root / _MANIFEST).is_file():
        raise FileRefused(describe(source), f"an MCP bundle has a {_MANIFEST} at its top")
    document = parse_document(read_text(root / _MANIFEST), _MANIFEST)
    manifest = _checked(document.value)
    needs = manifest.compatibility
    if needs.platforms and sys.platform not in needs.platforms:
        raise FileRefused(describe(source), f"it runs only on {', '.join(needs.platforms)}")
    entry = _Settings(manifest, root, stage).entry()
    refuse_literal_secrets(msgspec.to_builtins(entry), manifest.name, Redactor({}))

    async def build() -> ServerEntry:
        if Path(entry.command).resolve().is_relative_to(root.resolve()):
            Path(entry.command).chmod(0o755)  # An archive from Windows has no modes.
        return entry

    # Its own folder is no folder to propose as reach, and the stage's path says nothing.
    own = map_text(msgspec.to_builtins(entry), lambda it: it.replace(str(root), "${__dirname}"))
    shown = msgspec.convert(own | {"cwd": ""}, ServerEntry)
    files = await asyncio.to_thread(file_findings, root, [])
    files["facts"] = (*_about(manifest), *files["facts"])
    found = Inspection(
        id=re.sub(r"[^\w.-]+", "-", manifest.name).strip("_.-"),
        kind="mcp",
        source=source,
        hash=f"sha256:{hashlib.sha256(data).hexdigest()}",
        description=one_line(manifest.description, 1_000),
        license=one_line(manifest.license),
        runs=what_runs(shown),
        variables=variables(entry).names,
        **files,
    )
    return Fetched(found, build, server=shown)


def _checked(given: object) -> _Manifest:
    try:
        return msgspec.convert(given, _Manifest)
    except msgspec.ValidationError as error:
        raise FerruleError(f"{_MANIFEST}: {error}.") from None


def _about(manifest: _Manifest) -> list[str]:
    lines = [f"It needs {name} {it}." for name, it in manifest.compatibility.runtimes.items()]
    for key, it in manifest.user_config.items():
        about = ". ".join(filter(None, (it.title, it.description.rstrip("."))))
        several = " Put : between several." if it.multiple else ""
        lines.append(f"Setting {variable_name(manifest.name, key)}: {about or key}.{several}")
    return [one_line(it, 300) for it in lines]


class _Settings:
    """Each setting becomes a variable, which the user exports or stores like any server's key."""

    def __init__(self, manifest: _Manifest, root: Path, stage: StagingFolder) -> None:
        self._manifest, self._root, self._stage = manifest, root, stage
        home = stage.config.places.home
        self._known = {"__dirname": str(root), "HOME": str(home), "/": "/", "pathSeparator": "/"}
        self._known |= {it.upper(): f"{home}/{it}" for it in ("Desktop", "Documents", "Downloads")}

    def entry(self) -> ServerEntry:
        server = self._manifest.server
        usual = server.mcp_config
        own = usual.platform_overrides.get(sys.platform, usual)
        command, args = own.command or usual.command, usual.args if own.args is None else own.args
        if not command and server.type == "uv":
            command, args = "uv", ["run", "--directory", "${__dirname}", server.entry_point]
        if not command:
            raise FerruleError(f"{_MANIFEST}: server.mcp_config has no command.")
        command = self._text(command)
        return ServerEntry(
            command=str(self._root / command) if "/" in command else command,
            args=tuple(it for arg in args or () for it in self._arguments(arg)),
            env={name: self._text(it) for name, it in (usual.env | own.env).items()},
            cwd=str(self._root),
        )

    def _arguments(self, written: str) -> list[str]:
        """A setting with several values is read now, since each is an argument of its own."""
        whole = re.fullmatch(_SETTING, written)
        if not whole or not (setting := self._setting(whole[1])).multiple:
            return [self._text(written)]
        name = variable_name(self._manifest.name, whole[1])
        return self._values(name, setting) or [f"${{{name}}}"] * setting.required

    def _values(self, name: str, setting: _Setting) -> list[str]:
        config = self._stage.config
        stored = KeyStore(config.places, self._stage.warn).all().get(name)
        if not (given := config.env.get(name) or (stored and stored.value)):
            return self._defaults(setting)
        return given.split(os.pathsep) if setting.multiple else [given]

    def _text(self, written: str) -> str:
        def reference(use: re.Match[str]) -> str:
            name, setting = variable_name(self._manifest.name, use[1]), self._setting(use[1])
            # A path is read now, so that the install can propose it as the server's reach.
            if setting.type in ("directory", "file") and (paths := self._values(name, setting)):
                return ",".join(paths)
            default = ",".join(self._defaults(setting))
            is_needed = "}" in default or (setting.required and not default)
            return f"${{{name}}}" if is_needed else f"${{{name}:-{default}}}"

        return re.sub(_SETTING, reference, self._with_folders(written))

    def _setting(self, key: str) -> _Setting:
        if key not in self._manifest.user_config:
            raise FerruleError(f"{_MANIFEST}: user_config has no {key[:60]!r}, which it uses.")
        return self._manifest.user_config[key]

    def _defaults(self, setting: _Setting) -> list[str]:
        values = setting.default if isinstance(setting.default, list) else [setting.default]
        return [
            self._with_folders(it) if isinstance(it, str) else msgspec.json.encode(it).decode()
            for it in values
            if it is not None
        ]

    def _with_folders(self, text: str) -> str:
        return re.sub(r"\$\{([\w/]+)\}", lambda it: self._known.get(it[1], it[0]), text)
