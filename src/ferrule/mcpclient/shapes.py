"""The shapes of a server's replies. A malformed member of a list spares the others."""

from typing import Any

import msgspec
from msgspec import Struct, field

from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line


class _Shape(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Keys that it does not name are ignored."""


class Greeting(_Shape, frozen=True):
    """The result of `initialize` or `server/discover`."""

    protocol_version: str = ""
    supported_versions: tuple[str, ...] = ()
    capabilities: Json = field(default_factory=dict)
    instructions: str | None = None

    def offers(self, kind: str) -> bool:
        return self.capabilities.get(kind) not in (None, False)


class _InputRequest(_Shape, frozen=True):
    method: str
    params: Json | None = None


class InputRequired(_Shape, frozen=True):
    input_requests: dict[str, _InputRequest] | None = None
    request_state: str | None = None


class _Form(_Shape, frozen=True):
    properties: dict[str, Json] = field(default_factory=dict)
    required: list[str] | None = None


class Elicitation(_Shape, frozen=True):
    message: str
    url: str | None = None
    requested_schema: _Form | None = None


# Approvals hash what these keep, so a key that is added here would hold every tool that has it.


class _Hints(_Shape, frozen=True):
    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class _Named(_Shape, frozen=True, kw_only=True):
    name: str
    title: str | None = None
    description: str | None = None


class _Tool(_Named, frozen=True):
    input_schema: Json | tuple[()] | None = None
    output_schema: Json | None = None
    annotations: _Hints | None = None
    meta: Json | None = field(default=None, name="_meta")


class _Argument(_Named, frozen=True):
    required: bool | None = None


class _Prompt(_Named, frozen=True):
    arguments: list[_Argument] | None = None


class _Resource(_Named, frozen=True):
    uri: str
    mime_type: str | None = None


class _Template(_Named, frozen=True):
    uri_template: str
    mime_type: str | None = None


_LISTED: dict[str, type[_Named]] = {
    "tools": _Tool,
    "prompts": _Prompt,
    "resources": _Resource,
    "resourceTemplates": _Template,
}


class _Text(_Shape, frozen=True, tag="text"):
    text: str


class _Image(_Shape, frozen=True, tag="image"):
    data: str
    mime_type: str


class _Audio(_Image, frozen=True, tag="audio"):
    pass


class _Link(_Resource, frozen=True, tag="resource_link"):
    pass


class _Contents(_Shape, frozen=True):
    uri: str
    mime_type: str | None = None
    text: str | None = None
    blob: str | None = None

    def __post_init__(self) -> None:
        if self.text is None and self.blob is None:
            raise ValueError("it has neither text nor a blob")


class _Embedded(_Shape, frozen=True, tag="resource"):
    resource: _Contents


_Content: Any = _Text | _Image | _Audio | _Link | _Embedded


def members(result: Json, key: str) -> list[Any]:
    """The list under this key. Raises `ValidationError` if something else is there."""
    found = result.get(key) or []
    if not isinstance(found, list):
        raise msgspec.ValidationError(f"`{key}` is not a list")
    return found


def listed(key: str, member: object) -> Json:
    """One member of the list `key`, without nulls and unknown keys. May raise `ValidationError`."""
    return dict(msgspec.to_builtins(msgspec.convert(member, _LISTED[key], strict=False)))


def readable(block: Any) -> Json:
    """A block of content as it came, or a note in its place if it is malformed or unknown."""
    try:
        msgspec.convert(block, _Content)
    except msgspec.ValidationError:
        kind = one_line(str(block.get("type") if isinstance(block, dict) else None), 40)
        return {"type": "text", "text": f"[Unreadable {kind} content is left out.]"}
    return dict(block)
