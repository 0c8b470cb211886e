"""A connection's failures in words for people, with no expanded variable in them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pydantic import ValidationError

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import one_line
from ferrule.mcpclient.entry import ServerEntry, expansions, unexpanded
from ferrule.mcpclient.lenient import first_fault
from ferrule.mcpclient.listener import ServerError
from ferrule.system.secrets.redact import Redactor

if TYPE_CHECKING:
    from ferrule.mcpclient.remote import HttpLink


class Faults:
    def __init__(
        self, name: str, entry: ServerEntry, env: Mapping[str, str], remote: "HttpLink | None"
    ) -> None:
        self._name = name
        self._values = expansions(entry, env)
        self._redact = Redactor(env)
        self._remote = remote

    def hide(self, text: str) -> str:
        return self._redact(unexpanded(self._values, text))

    def reason(self, error: BaseException) -> str:
        cause = root_cause(error)
        if isinstance(cause, FerruleError):
            return str(cause)
        if isinstance(cause, ValidationError):
            return f"its reply is malformed ({first_fault(cause)})."
        if self._remote and (reason := self._remote.explain(cause)):
            return reason
        return f"{one_line(self.hide(str(cause)), 2_000).rstrip('.') or type(cause).__name__}."

    def error(self, reason: str, kind: type[ServerError] = ServerError) -> ServerError:
        return kind(f"MCP server {self._name}: {self.hide(reason)}")


def root_cause(error: BaseException) -> BaseException:
    return root_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
