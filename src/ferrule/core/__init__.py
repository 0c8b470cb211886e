"""The loop, and the session around it. It knows no feature."""

from ferrule.core.session import Session, SessionState

__all__ = ["Session", "SessionState"]
