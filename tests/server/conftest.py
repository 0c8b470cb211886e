import pytest

from tests.server.served import Served


@pytest.fixture
def daemon(user):
    with Served(user) as served:
        yield served
