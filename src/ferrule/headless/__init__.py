"""`ferrule -p`: one turn with no UI."""

from ferrule.headless.run import run_headless

__all__ = ["run_headless"]
