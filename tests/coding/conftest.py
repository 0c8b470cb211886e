import pytest

from tests.support.user import write
from tests.system.calls import git


@pytest.fixture
def repository(user, tmp_path):
    """The project as a git repository, with a bare one beside it as `origin`."""
    write(user.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.org\n")
    user.write("a.txt", "one\n")
    user.write(
        ".gitignore", "data/\nbuild/\n.env\n.venv/\nnode_modules/\n__pycache__/\n*.egg-info/\n"
    )
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "origin.git")
    git(user.workspace, "init", "-q", "-b", "main")
    git(user.workspace, "add", "-A")
    git(user.workspace, "commit", "-qm", "First")
    git(user.workspace, "remote", "add", "origin", tmp_path / "origin.git")
    return user.workspace
