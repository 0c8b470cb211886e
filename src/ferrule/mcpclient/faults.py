"""A connection's failures in words for people, with no expanded variable in them."""

from collections.abc import Mapping

import msgspec

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import one_line
from ferrule.mcpclient.entry import ServerEntry, expansions, unexpanded
from ferrule.mcpclient.listener import ServerError
from ferrule.mcpclient.literals import literal_secrets
from ferrule.system.secrets.redact import Redactor


class Faults:
    def __init__(self, name: str, entry: ServerEntry, env: Mapping[str, str]) -> None:
        self._name = name
        self._entry = entry
        self._values = expansions(entry, env)
        self._redact = Redactor(env)
        for secret in literal_secrets(msgspec.to_builtins(entry)):
            self.add_secret(secret)

    def add_secret(self, value: str) -> None:
        self._redact.add(value)

    def add_keys(self, keys: Mapping[str, str]) -> None:
        self._values = expansions(self._entry, {**self._values, **keys})
        for value in keys.values():
            self.add_secret(value)

    def hide(self, text: str) -> str:
        return self._redact(unexpanded(self._values, text))

    def reason(self, error: BaseException) -> str:
        if isinstance(error, FerruleError):
            return str(error)
        text = one_line(self.hide(str(error)), 2_000).rstrip(".") or type(error).__name__
        is_malformed = isinstance(error, msgspec.ValidationError)
        return f"its reply is malformed ({text})." if is_malformed else f"{text}."

    def error(self, reason: str, kind: type[ServerError] = ServerError) -> ServerError:
        return kind(f"MCP server {self._name}: {self.hide(reason)}")
