"""Decodes JSON5, which covers the comments and trailing commas that people write in JSON."""

import sys
from contextlib import suppress
from typing import Any

MAX_DEPTH = 64


class NotJson(ValueError):
    """The text holds `near N` if the place of the fault is known."""


class TooDeep(NotJson):
    pass


if sys.version_info < (3, 15):

    def decode(text: str) -> Any:
        import pyjson5

        try:
            return pyjson5.decode(text, maxdepth=MAX_DEPTH)
        except pyjson5.Json5NestingTooDeep:
            raise TooDeep from None
        except pyjson5.Json5DecoderException as error:
            raise NotJson(error.message) from None

else:  # pyjson5 has no wheel there. json5 is far slower, so plain JSON goes around it.

    def decode(text: str) -> Any:
        try:
            return _shallow(_parsed(text), MAX_DEPTH)
        except RecursionError:
            raise TooDeep from None

    def _parsed(text: str) -> Any:
        import json

        with suppress(ValueError):
            return json.loads(text)
        import json5

        value, fault, at = json5.parse(text)
        if fault:
            raise NotJson(f"{'Unclosed' if at >= len(text) else 'Unexpected'} near {at + 1}")
        return value

    def _shallow(value: Any, levels: int) -> Any:
        if isinstance(value, dict | list):
            if not levels:
                raise TooDeep
            for inner in value.values() if isinstance(value, dict) else value:
                _shallow(inner, levels - 1)
        return value
