"""Executable files as tools."""

from ferrule.features.scripts.extension import ScriptTools

__all__ = ["ScriptTools"]
