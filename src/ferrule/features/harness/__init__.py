"""Hands tasks to other coding agents."""

from ferrule.features.harness.extension import Harnesses

__all__ = ["Harnesses"]
