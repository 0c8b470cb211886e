"""What to install and from where, as people, agents and lockfiles write it."""

import re
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct, field

from ferrule.catalog.types.layers import Layer
from ferrule.config.document import Node
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.reach import Reach
from ferrule.contracts.text import one_line

T = TypeVar("T")

Kind = Literal["skill", "mcp", "plugin"]
Permission = Literal["read", "write", "exec", "ask"]
Pins = dict[str, Json]
"""A package's dependencies, each with its exact version and its hash."""

NOUNS: dict[Kind, str] = {"skill": "skill", "mcp": "MCP server", "plugin": "plugin"}

ID = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
BUNDLES = (".mcpb", ".dxt")


class _Strict(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename="camel"):
    pass


class Local(_Strict, tag="local", frozen=True):
    path: str
    plugin: str | None = None
    """Picks the entry of this name in its `marketplace.json`."""
    plugin_commit: str | None = None
    """Pins that entry, if it lies in another repository."""


class Git(_Strict, tag="git", frozen=True):
    repository: str
    ref: str | None = None
    subdirectory: str | None = None
    commit: str | None = None
    """Pins it. `ref` is kept beside it, for updates."""
    skill: str | None = None
    """Picks the skill of this name, wherever it lies."""
    plugin: str | None = None
    plugin_commit: str | None = None
    """These two are as for a local source."""


class Package(_Strict, frozen=True):
    package: str
    """A name, with a version or range if one is wanted."""
    bin: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    version: str | None = None
    """Pins it. `package` is kept as it was asked for, for updates."""
    integrity: str | None = None
    options: Json = {}
    """Further keys of an `mcp.json` entry, such as `timeout_sec`."""


class Npm(Package, tag="npm", frozen=True):
    pass


class Pypi(Package, tag="pypi", frozen=True):
    pass


class McpConfig(_Strict, tag="mcp-config", frozen=True):
    config: Json | str


class Preset(_Strict, tag="preset", frozen=True):
    preset: Literal["playwright-browser"]
    executable_path: str | None = None
    version: str | None = None
    integrity: str | None = None


class Marketplace(_Strict, tag="marketplace", frozen=True):
    provider: str
    id: str
    version: str | None = None


Source = Local | Git | Npm | Pypi | McpConfig | Preset | Marketplace


class RequestedGrants(_Strict, frozen=True, kw_only=True):
    """The grants that a request asks for."""

    allow_tools: Json | list[str] | None = None
    tool_permission: Permission | None = None
    reach: Reach | None = None
    """Adds to what a local server may reach, and confines one that is not confined yet."""
    confine: bool = False
    """`reach` takes the place of what it has, and does not add to it."""
    unconfined: bool = False
    layer: Layer | None = None
    """Unset: the team's for an install, and for `assign` the one that has the id."""

    def __post_init__(self) -> None:
        if self.unconfined and (self.confine or (self.reach and self.reach.grants)):
            raise ValueError("an unconfined server has no reach to set, so give only one of them")

    @property
    def is_about_reach(self) -> bool:
        return self.reach is not None or self.confine or self.unconfined

    @property
    def is_given(self) -> bool:
        """Whether it asks for tools."""
        return self.allow_tools is not None or self.tool_permission is not None


class Descriptor(RequestedGrants, frozen=True, kw_only=True):
    source: Source
    kind: Kind | None = None
    id: str | None = None
    activate: bool = False
    reason: str = ""
    content_hash: str | dict[str, str] | None = field(default=None, name="hash")
    """The install is refused unless the content has this hash. Several servers have one by id."""
    all: bool = False
    """Of a collection: all that lies in it."""
    only: tuple[str, ...] | None = None
    accept_hooks: bool | tuple[str, ...] | None = None
    """False keeps a plugin's hooks off. True, or plugins' ids, counts only over HTTP."""
    replace: bool = False
    """It takes the place of other content of its kind and id in this project. Grants stay."""

    def expected_hash(self, name: str) -> str | None:
        if not isinstance(self.content_hash, dict):
            return self.content_hash
        if name not in self.content_hash:
            raise FerruleError(f"hash: it has none for {name}.")
        return self.content_hash[name]


class Assign(RequestedGrants, frozen=True, kw_only=True):
    id: str
    activate: bool = False
    digest: str | None = None
    """Of the tools that the user was shown. The grant is refused if the server offers others."""
    granted: dict[str, Permission] | None = None
    """What the user was shown as granted. It is refused if that has changed, or was unassigned."""
    accept_hooks: bool | None = None
    """As in a descriptor."""
    explicit: bool | None = None
    """Leaves a skill, or all of a plugin's, to `/ID` and `$ID`. False takes that back."""

    @property
    def is_about_grants(self) -> bool:
        return self.is_given or self.is_about_reach or self.accept_hooks is not None


def parse_request(raw: Any, kind: type[T]) -> T:
    from ferrule.config.values import convert

    return convert(Node.of(raw, f"The {kind.__name__.lower()} is not valid"), kind)


def parse_descriptor(raw: Any) -> Descriptor:
    return parse_request(raw, Descriptor)


def check_descriptor(descriptor: Descriptor) -> None:
    """What its types cannot say."""
    if b"\\u0000" in msgspec.json.encode(descriptor.source):
        raise FerruleError("source: it holds a NUL character.")
    if descriptor.id is not None:
        check_id(descriptor.id)
    source = descriptor.source
    if descriptor.kind not in (None, *(kinds := _kinds_of(source))):
        raise FerruleError(f"kind: this source gives {' or '.join(kinds)}, not {descriptor.kind}.")
    if descriptor.all and descriptor.only is not None:
        raise FerruleError("only: give either it or `all`.")
    is_collection = isinstance(source, Local | Git) and source.plugin is None
    if descriptor.only is not None and not is_collection:
        raise FerruleError("only: it chooses from a folder or a repository, and this is one thing.")


def is_bundle(source: Local | Git) -> bool:
    """Whether it names an MCP bundle, which is one server in an archive."""
    path = source.path if isinstance(source, Local) else source.subdirectory or ""
    return path.lower().endswith(BUNDLES)


def _kinds_of(source: Source) -> tuple[Kind, ...]:
    if isinstance(source, Local | Git) and is_bundle(source):
        return ("mcp",)
    if isinstance(source, Local | Git):
        return ("skill", "plugin") if source.plugin is None else ("plugin",)
    return ("skill",) if isinstance(source, Marketplace) else ("mcp",)


def check_id(name: str) -> str:
    if not re.fullmatch(ID, name):
        raise FerruleError(
            f"id: {one_line(name, 60)!r} cannot be an id, which is up to 100 letters, digits, `_`, "
            "`.` and `-`, and starts with a letter or digit. "
            + advice(
                "Give another (--id).",
                web="Type another under Id.",
                terminal="Give another as `id` in a pasted descriptor.",
            )
        )
    return name


def default_id(name: str) -> str:
    """From the name of a folder or of a pasted server, which often has spaces."""
    return check_id("-".join(name.split()))


def unpinned(source: Source) -> Source:
    """The source as it was first asked for, which may by now give something newer."""
    pins = {"commit", "plugin_commit", "version", "integrity"}.intersection(
        source.__struct_fields__
    )
    return msgspec.structs.replace(source, **dict.fromkeys(pins))


def origin_of(source: Source) -> str:
    """The same for all versions of one thing."""
    match source:
        case Git():
            return repr(msgspec.structs.replace(source, ref=None, commit=None, plugin_commit=None))
        case Package():
            return f"{type(source).__name__} {package_name(source)}"
    return repr(unpinned(source))


def package_name(source: Package) -> str:
    found = re.match(r"@?[\w./-]*", source.package)
    return found[0] if found else ""


def version_asked(source: Source) -> str | None:
    if isinstance(source, Package):
        return source.package
    return source.ref if isinstance(source, Git) else None


def describe(source: Source) -> str:
    match source:
        case Local() | Git() if source.plugin is not None:
            pin = f" at {source.plugin_commit[:12]}" if source.plugin_commit else ""
            return (
                f"{source.plugin}{pin} in {describe(msgspec.structs.replace(source, plugin=None))}"
            )
        case Local():
            return source.path
        case Git():
            where = f", {source.subdirectory}" if source.subdirectory else ""
            return f"{source.repository} at {(source.commit or source.ref or 'HEAD')[:12]}{where}"
        case Npm() | Pypi():
            registry = "npm" if isinstance(source, Npm) else "pypi"
            return f"{registry}:{source.package}" + (f" {source.version}" if source.version else "")
        case Preset():
            return f"preset {source.preset}"
        case Marketplace():
            return f"{source.provider}:{source.id}"
    return "pasted MCP JSON"
