"""The copies of tools' schemas that go on the wire."""

import re

from ferrule.contracts.events import Notice
from ferrule.contracts.messages import Json
from ferrule.contracts.tools import ToolSpec

_BLAME = r"schema for (?:function|tool) '([\w-]+)'|tools(?:\.|\[)(\d+)\W[\w.]*(?:schema|parameters)"


class Offer:
    """Converts each schema once, and remembers those that cannot be sent."""

    def __init__(self, *, clean: bool) -> None:
        self._clean = clean
        self._known: dict[str, tuple[Json, Json | None]] = {}
        """By tool: its own schema, and the copy to send if there is one."""
        self._notices: list[Notice] = []

    def sendable(self, tools: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
        return tuple(
            ToolSpec(tool.name, tool.description, schema)
            for tool in tools
            if (schema := self._copy(tool))
        )

    def _copy(self, tool: ToolSpec) -> Json | None:
        known = self._known.get(tool.name)
        if known and (known[0] is tool.schema or known[0] == tool.schema):
            return known[1]
        self._known[tool.name] = (tool.schema, tool.schema)
        if self._clean or not _plain_object(tool.schema):
            from ferrule.providers.schemas import Unsendable, as_object, cleaned

            try:
                copy = cleaned(tool.schema) if self._clean else as_object(tool.schema)
                self._known[tool.name] = (tool.schema, copy)
            except Unsendable as error:
                self._withhold(tool.name, f"its schema {error}.")
        return self._known[tool.name][1]

    def withhold_blamed(self, sent: tuple[ToolSpec, ...], error: str) -> bool:
        """Whether a server's error names the schema of one tool, which is then left out."""
        blame = re.search(_BLAME, error)
        for index, tool in enumerate(sent):
            if blame and (blame[1] == tool.name or blame[2] == str(index)):
                hint = "" if self._clean else " FERRULE_SCHEMA_CLEAN=1 sends a simpler schema."
                self._withhold(tool.name, error + hint)
                return True
        return False

    def _withhold(self, name: str, reason: str) -> None:
        self._known[name] = (self._known[name][0], None)
        self._notices.append(Notice(f"{name} is not offered to the model: {reason}", "warning"))

    def take_notices(self) -> list[Notice]:
        notices, self._notices = self._notices, []
        return notices


def _plain_object(schema: Json) -> bool:
    awkward = schema.keys() & {"oneOf", "anyOf", "allOf", "$ref", "not", "enum"}
    return schema.get("type") == "object" and "properties" in schema and not awkward
