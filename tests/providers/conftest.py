import pytest

from ferrule.providers import exchange
from tests.support.tls import private_ca
from tests.support.wires import RawServer


@pytest.fixture
def server():
    with RawServer() as raw:
        yield raw


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return private_ca(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def waits(monkeypatch):
    """The pauses between tries, which are noted and not taken."""
    noted = []

    async def sleep(seconds):
        noted.append(seconds)

    monkeypatch.setattr(exchange, "sleep", sleep)
    return noted
