"""The only place where parts are wired together, and all that a front end needs of a session."""

from ferrule.app.host import LATEST, Host, inspect
from ferrule.app.project import Project
from ferrule.core import Session, SessionState

__all__ = ["LATEST", "Host", "Project", "Session", "SessionState", "inspect"]
