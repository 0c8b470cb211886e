import pytest
from hypothesis import HealthCheck, settings

from tests.support.model import ScriptedModel
from tests.support.user import User

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
