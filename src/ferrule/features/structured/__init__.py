"""`--json-schema`: the turn's answer has to be a JSON value that fits a schema."""

from ferrule.features.structured.extension import StructuredAnswer

__all__ = ["StructuredAnswer"]
