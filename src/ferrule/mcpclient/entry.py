"""One server's configuration as it was written, and its variables."""

import hashlib
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Value
from ferrule.contracts.reach import Reach
from ferrule.system.secrets.redact import is_secret_name

Permission = Literal["read", "write", "exec", "ask"]
GATES: dict[Permission, int] = {"read": 0, "write": 1, "exec": 2, "ask": 2}

Seconds = Annotated[float, Meta(gt=0, le=86_400)]

_VARIABLE = r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]{0,4096}+))?\}|\$\{(input:[^}]{0,200}+)\}"
DOLLAR = "${$}"
"""Stands for a `$` that starts no variable."""
_WORKSPACE = ("workspaceFolder", "CLAUDE_PROJECT_DIR")


class OAuth(Value, frozen=True, rename="camel"):
    """Needed only where the authorization server does not register clients by itself."""

    client_id: str = ""
    client_secret: str = ""
    private_key: str = ""
    signing_algorithm: str = "RS256"
    client_metadata_url: str = ""
    issuer: str = ""
    scopes: tuple[str, ...] | None = None
    callback_port: int = 0
    grant: Literal["authorization_code", "client_credentials", "token_exchange"] = (
        "authorization_code"
    )
    idp_token_endpoint: str = ""
    idp_client_id: str = ""
    idp_id_token: str = ""


_CAMEL = {f"{verb}_tools": f"{verb}Tools" for verb in ("allow", "include", "exclude")}
_CAMEL |= {"env_file": "envFile", "headers_helper": "headersHelper"}


class ServerEntry(Value, frozen=True, kw_only=True, rename=_CAMEL):
    """Its JSON is a valid entry of `mcp.json`. Variables are not expanded."""

    type: Literal["stdio", "http", "sse"] = "stdio"
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    headers_helper: str = ""
    """A shell command that prints more headers. The shell expands its variables, and we do not."""
    oauth: OAuth | None = None
    disabled: bool = False
    timeout_sec: Seconds = 120
    startup_timeout_sec: Seconds = 30
    idle_sec: Annotated[float, Meta(ge=0, le=86_400)] = 0
    """It is stopped after so long without a call. With 0 it stays, since it may hold state."""
    sandbox: bool | None = None
    """None: on if the command names a file in the workspace."""
    reach: Reach | None = None
    """Confines it to the default and this, whatever `sandbox` says."""
    allow_tools: dict[str, Permission] | None = None
    include_tools: tuple[str, ...] | None = None
    exclude_tools: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        """Without `idle_sec` and the filters: a tool that they let in later is held as new."""
        entry = msgspec.structs.replace(self, include_tools=None, exclude_tools=(), idle_sec=0)
        return hashlib.sha256(msgspec.json.encode(entry, order="sorted")).hexdigest()

    def admits(self, server: str, tool: str) -> bool:
        """Whether a tool passes the filters."""
        if any(fits(glob.lower(), server.lower(), tool.lower()) for glob in self.exclude_tools):
            return False
        return self.include_tools is None or any(fits(g, server, tool) for g in self.include_tools)

    @property
    def target(self) -> str:
        """The command line or address, for people."""
        import shlex

        return self.url or shlex.join([self.command, *self.args])


def fits(glob: str, server: str, tool: str) -> bool:
    """A filter may name a tool as its server does, as the model does, or as people do."""
    return fnmatchcase(tool, glob.removeprefix(f"mcp__{server}__").removeprefix(f"mcp:{server}:"))


class Variables(Struct, frozen=True):
    names: tuple[str, ...]
    required: tuple[str, ...]
    """Those with no default."""


def variables(entry: ServerEntry) -> Variables:
    found: list[re.Match[str]] = []

    def collect(text: str) -> str:
        found.extend(use for use in re.finditer(_VARIABLE, text) if use[1] not in _WORKSPACE)
        return text

    _map_expandable(entry, collect)
    return Variables(
        tuple(sorted({use[1] or use[3] for use in found})),
        tuple(sorted({use[1] or use[3] for use in found if use[2] is None})),
    )


def expand(entry: ServerEntry, env: Mapping[str, str], workspace: str) -> ServerEntry:
    """The entry to run. Never store or show it."""
    if unset := [name for name in variables(entry).required if name not in env]:
        if unset[0].startswith("input:"):
            raise FerruleError(f"${{{unset[0]}}} is an editor's prompt. Use a ${{VARIABLE}}.")
        store = Fix("command", "secret set", unset[0])
        raise FerruleError(f"{', '.join(unset)} is not set. Export it, or run {store}.")

    def value(use: re.Match[str]) -> str:
        return workspace if use[1] in _WORKSPACE else env.get(use[1]) or use[2] or ""

    def filled(text: str) -> str:
        return "$".join(re.sub(_VARIABLE, value, part) for part in text.split(DOLLAR))

    return msgspec.convert(_map_expandable(entry, filled), ServerEntry)


def _map_expandable(entry: ServerEntry, change: Callable[[str], str]) -> dict[str, Any]:
    fields = msgspec.to_builtins(entry)
    return {
        key: it if key in ("headersHelper", "reach") else map_text(it, change)
        for key, it in fields.items()
    }


def expansions(entry: ServerEntry, env: Mapping[str, str]) -> dict[str, str]:
    """The values of its variables that are long enough to be recognised, longest first."""
    values = ((name, env.get(name, "").strip()) for name in variables(entry).names)
    return {n: value for n, value in sorted(values, key=lambda it: -len(it[1])) if len(value) >= 4}


def secrets(entry: ServerEntry, env: Mapping[str, str]) -> dict[str, str]:
    """Those to hide in any text. A path or a plain word would garble it, unless it is a key."""
    keys = {key: value for key, value in entry.env.items() if is_secret_name(key)}
    certain = variables(ServerEntry(env=keys, headers=entry.headers)).names
    return {
        name: value
        for name, value in expansions(entry, env).items()
        if len(value) >= 8
        and not value.startswith("/")
        and (name in certain or len(value) >= 12 or not value.isalpha())
    }


def unexpanded(values: Mapping[str, str], text: str) -> str:
    """With `${NAME}` in place of each of these values."""
    for name, value in values.items():
        text = text.replace(value, f"${{{name}}}")
    return text


def parse_allow_tools(raw: object) -> dict[str, Permission]:
    """A list of names, or a map to `{"permission": P}` or just P. Raises `FerruleError`."""
    if isinstance(raw, list | tuple) and all(isinstance(name, str) for name in raw):
        return dict.fromkeys(map(str.strip, raw), "exec")
    if not isinstance(raw, dict):
        raise FerruleError(
            'allowTools must be a list of names, or {"NAME": {"permission": "read"}}.'
        )
    allowed: dict[str, Permission] = {}
    for name, grant in raw.items():
        given = grant
        if isinstance(grant, dict):
            given = grant.get("permission") if grant else "exec"
        permission = next((known for known in GATES if known == str(given).strip().lower()), None)
        if permission is None:
            raise FerruleError(
                f"allowTools: the permission of {name!r} must be read, write, exec or ask."
            )
        allowed[name.strip()] = permission
    return allowed


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: map_text(member, change) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [map_text(member, change) for member in value]
    return change(value) if isinstance(value, str) else value
