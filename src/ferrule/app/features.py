"""Which features a session has. A new feature is a package in `features` and a line here."""

from collections.abc import Awaitable, Callable, Iterator

from ferrule.app.project import Project
from ferrule.contracts.extension import Extension
from ferrule.core import Session
from ferrule.features.files import Files, Undo
from ferrule.features.skills import Skills
from ferrule.features.toolsearch import ToolSearch

OpenChild = Callable[[str | None, bool], Awaitable[Session]]


def features(session: Session, project: Project, open_child: OpenChild) -> Iterator[Extension]:
    """Of two tools or commands with one name, the earlier feature's wins."""
    yield Undo(session)
    yield from _basics(session, session, project)


def child_features(child: Session, parent: Session, project: Project) -> Iterator[Extension]:
    yield from _basics(child, parent, project)


def _basics(session: Session, owner: Session, project: Project) -> Iterator[Extension]:
    config, spawner, policy = project.config, project.spawner, project.policy
    yield Files(session, config.places, spawner, policy, project.redactor, Undo(owner))
    yield ToolSearch(session, project.index)
    yield Skills(session, project.skills)
