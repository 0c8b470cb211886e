"""Checks a file after the model has written it."""

from ferrule.features.checks.extension import Checks

__all__ = ["Checks"]
