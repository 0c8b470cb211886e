"""Shell commands and background jobs."""

from ferrule.features.shell.extension import Shell

__all__ = ["Shell"]
