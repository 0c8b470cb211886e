"""Asks for the answer as JSON, corrects one that does not fit, and puts it in the turn's end."""

import re
from typing import Any

import jsonschema_rs
import msgspec
from msgspec.structs import replace

from ferrule.config import Config
from ferrule.config.document import parse_json
from ferrule.config.files import read_text
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import TurnEnded
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line

_KEY = "json_schema"


class StructuredAnswer(Extension):
    def __init__(self, session: SessionContext, config: Config, given: str) -> None:
        self._session = session
        self._most_corrections = config.settings.tool_retry
        self._corrections = 0
        text = given if given.lstrip().startswith("{") else read_text(config.places.resolve(given))
        schema = parse_json(text, "--json-schema")
        try:
            self._validator = jsonschema_rs.validator_for(schema, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            cause = one_line(str(error).partition("\n")[0], 200)
            raise FerruleError(f"--json-schema is no valid JSON Schema: {cause}.") from None
        self._schema = msgspec.json.encode(schema).decode()

    async def on_input(self, prompt: Prompt) -> None:
        self._corrections = 0
        text = f"[Your final answer must be only a JSON value with this schema:]\n{self._schema}"
        if self._session.pinned_notes().get(_KEY) != (note := Note(text, _KEY)):
            self._session.note(note)

    async def before_stop(self, text: str) -> str | None:
        _, fault = self._read(text)
        self._corrections += 1
        if fault and self._corrections <= self._most_corrections:
            return f"That answer {fault}. Answer again, with only the JSON value."
        return None

    def after_turn(self, end: TurnEnded) -> TurnEnded:
        if end.stopped != "finished":
            return end
        value, fault = self._read(end.text)
        if fault:
            return replace(end, stopped="error", error=f"The model's answer {fault}.")
        return replace(end, output=value)

    def _read(self, text: str) -> tuple[Any, str]:
        """The value, or what is wrong with it."""
        fault = "is not JSON"
        for candidate in _candidates(text):
            try:
                value = msgspec.json.decode(candidate)
            except (ValueError, RecursionError):
                continue
            errors = [
                "".join(f"{step}: " for step in it.instance_path) + one_line(it.message, 200)
                for it in self._validator.iter_errors(value)
            ]
            if not errors:
                return value, ""
            fault = f"does not fit the schema: {'; '.join(errors[:5])}"
        return None, fault


def _candidates(text: str) -> list[str]:
    """Models put a fence or a sentence around their JSON."""
    fenced = [re.sub(r"^\w*\n", "", block) for block in text.split("```")[1::2]]
    return [text, *fenced[-1:], text[text.find("{") : text.rfind("}") + 1]]
