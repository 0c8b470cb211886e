"""The loop, and the session around it. It knows no feature."""

from ferrule.core.session import Session

__all__ = ["Session"]
