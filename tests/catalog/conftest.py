import os
import subprocess

import pytest

from tests.support.needs import TOOLS, program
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
def registries(user):
    """Lets the user's npm and pip reach their registries, with caches that are kept."""
    passed = ("SSL_CERT", "NODE_EXTRA_CA", "PIP_", "NPM_CONFIG", "HTTPS_PROXY", "REQUESTS_CA")
    user.env |= {
        name: value for name, value in os.environ.items() if name.upper().startswith(passed)
    }
    user.env |= {"npm_config_cache": str(TOOLS / "npm"), "PIP_CACHE_DIR": str(TOOLS / "pip")}
    user.env["PATH"] += os.pathsep + os.path.dirname(program("npm"))  # noqa: PTH120
