"""The only place where parts are wired together."""

from ferrule.app.host import LATEST, Host
from ferrule.app.project import Project

__all__ = ["LATEST", "Host", "Project"]
