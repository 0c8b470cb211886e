"""Tool calls that a model wrote as text."""

from ferrule.providers.text_calls.stream import salvaged

__all__ = ["salvaged"]
