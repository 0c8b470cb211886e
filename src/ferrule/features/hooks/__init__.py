"""Commands that guard and watch a session."""

from ferrule.features.hooks.extension import Hooks

__all__ = ["Hooks"]
