"""`run_code`: a short program of the model's that makes many tool calls in one step."""

from ferrule.features.code.extension import CodeCalls

__all__ = ["CodeCalls"]
