import pytest

from ferrule.app import Project


@pytest.fixture
def policy(user):
    """Makes the real policy, for a project with a secret and a link that leaves it."""
    for name in ("a.txt", "src/b.py", ".env", ".env.example"):
        user.write(name, "text\n")
    (user.workspace / "out").symlink_to(user.home)
    (user.workspace / "harmless").symlink_to(".env")

    def make(sandboxed=True, **flags):
        project = Project(user.config(**flags), print)
        project.spawner.sandbox.backend = "landlock" if sandboxed else None
        return project.policy

    return make
