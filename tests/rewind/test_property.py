import pytest

from ferrule.system.tree import folder_cache
from tests.rewind.sequences import Sequence

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    return tmp_path_factory.mktemp("templates")


@pytest.mark.parametrize("seed", range(12))
async def test_every_content_that_existed_can_be_brought_back(user, seed, templates, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(folder_cache, "MOST_CHECKED", 0)  # As in a large project.
    await Sequence(user, seed, templates).run(steps=6, kills=0.08)
