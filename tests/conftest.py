import gc
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support.model import ScriptedModel
from tests.support.needs import TOOLS, need, program
from tests.support.user import User, write
from tests.system.calls import spawner_in

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spares the garbage collector all that the test modules have imported."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model():
    server = ScriptedModel()
    yield server
    server.close()
    assert not server.faults


@pytest.fixture
def user(tmp_path, model):
    return User(tmp_path.resolve(), model)


@pytest.fixture
def bubblewrap(tmp_path):
    need(spawner_in(tmp_path / "probe").backend == "bubblewrap", "needs bubblewrap")


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request, user, tmp_path):
    """Runs a test once in each sandbox."""
    if sys.platform != "linux":
        pytest.skip("only Linux has a sandbox")
    need(spawner_in(tmp_path, backend=request.param).confines(), f"needs {request.param}")
    user.env |= {"FERRULE_SANDBOX_BACKEND": request.param, "FERRULE_SANDBOX": "strict"}
    write(user.home / ".gitconfig", "[include]\npath = ~/me.git\n")
    write(user.home / "me.git", "[user]\nname = Test\nemail = test@example.org\n")
    return request.param


@pytest.fixture
def registries(user):
    """Lets the user's npm and pip reach their registries, with caches that are kept."""
    passed = ("SSL_CERT", "NODE_EXTRA_CA", "PIP_", "NPM_CONFIG", "HTTPS_PROXY", "REQUESTS_CA")
    user.env |= {
        name: value for name, value in os.environ.items() if name.upper().startswith(passed)
    }
    user.env |= {"npm_config_cache": str(TOOLS / "npm"), "PIP_CACHE_DIR": str(TOOLS / "pip")}
    user.env["PATH"] += os.pathsep + os.path.dirname(program("npm"))  # noqa: PTH120
