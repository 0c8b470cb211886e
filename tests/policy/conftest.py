import pytest

from ferrule.app import Project
from ferrule.contracts.agent import AgentSpec
from ferrule.system.sandbox.landlock import Landlock


class Judge:
    """A policy, with the agent that it decides for."""

    def __init__(self, project):
        settings = project.config.settings
        self._policy = project.policy
        self.agent = AgentSpec("any/model", settings.gate_under(), settings.perms)

    def decide(self, effects):
        return self._policy.decide(effects, self.agent)

    def __getattr__(self, name):
        return getattr(self._policy, name)


@pytest.fixture
def policy(user):
    """Makes the real policy, for a project with a secret and a link that leaves it."""
    for name in ("a.txt", "src/b.py", ".env", ".env.example"):
        user.write(name, "text\n")
    (user.workspace / "out").symlink_to(user.home)
    (user.workspace / "harmless").symlink_to(".env")

    def make(sandboxed=True, **flags):
        project = Project(user.config(**flags), print)
        project.spawner.sandbox.backend = Landlock() if sandboxed else None
        return Judge(project)

    return make
