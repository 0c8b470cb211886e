"""One route, described once for both the router and the OpenAPI document."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct


class Body(Struct, frozen=True, forbid_unknown_fields=True):
    """Base of request bodies: a misspelt field is an error, not a default."""


class Endpoint(Struct, frozen=True):
    method: str
    path: str
    handle: Callable[..., Awaitable[Any]]
    """Takes the daemon, the path's parameters in order, then what the fields below ask for.

    Its docstring is the route's description. It gives a value for JSON, or a `Response`.
    """
    reply: Any = None
    """The type of the JSON answer."""
    body: Any = None
    query: type[Struct] | None = None
    header: str = ""
    """A request header to pass on, as "" if it is absent."""
    events: Any = None
    """The type of each server-sent event, if the route can stream."""
