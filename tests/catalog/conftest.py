import subprocess

import pytest

from ferrule.app import Project
from tests.catalog.registries import Npm
from tests.support.user import write


@pytest.fixture
def skill(user):
    """A skill's folder outside the project."""
    folder = user.home / "sources/release-notes"
    write(
        folder / "SKILL.md", "---\ndescription: Write release notes\nlicense: MIT\n---\nBe brief."
    )
    write(folder / "references/style.md", "Use the past tense.")
    write(folder / "scripts/tag", "#!/bin/sh\ntouch ran\n", 0o755)
    write(folder / "node_modules/left/behind.js", "")
    return folder


@pytest.fixture
def commit(user):
    def run(folder):
        git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-C", folder]
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "change"]):
            subprocess.run([*git, *words], check=True, env=user.env)
        return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True, env=user.env).strip()

    return run


@pytest.fixture
def npm(user):
    registry = Npm()
    registry.serve(user)
    registry.publish("lib", "1.0.0")
    registry.publish_server("1.0.0")
    yield registry
    registry.server.shutdown()
    registry.server.server_close()


@pytest.fixture
def other(user):
    """A second project of the same user."""
    folder = user.home / "other"
    folder.mkdir()
    return folder


@pytest.fixture
async def project_in(user):
    """Gives the services of a project, in this process. Its warnings go to `.warnings`."""
    opened = []

    def open_project(folder=None, who=user, **env):
        warnings = []
        project = Project(who.config(env).moved_to(folder or who.workspace), warnings.append)
        project.warnings = warnings
        opened.append(project)
        return project

    yield open_project
    for project in opened:
        await project.aclose()
