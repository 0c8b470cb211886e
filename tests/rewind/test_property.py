import pytest

from ferrule.system.tree import folder_cache
from tests.rewind.projects import furnish, picture, work
from tests.rewind.sequences import Sequence
from tests.support.user import command
from tests.system.calls import git, sh

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    return tmp_path_factory.mktemp("templates")


@pytest.mark.parametrize("seed", range(12))
async def test_every_content_that_existed_can_be_brought_back(user, seed, templates, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(folder_cache, "MOST_CHECKED", 0)  # As in a large project.
    await Sequence(user, seed, templates).run(steps=6, kills=0.08)


async def test_a_moved_repository_goes_back_and_forth_whole(user, model):
    furnish(user.workspace, with_large=False)
    before = picture(user.workspace)
    async with user.session(perms="allow") as session:
        await work(session, model, sh("mv vendor moved"))
        await command(session, "/undo")
        assert picture(user.workspace) == before
        assert (user.workspace / "vendor/.git/objects/pack").is_dir()
        await command(session, "/redo")
    assert not (user.workspace / "vendor").exists()


async def test_a_turn_that_cannot_be_restored_does_not_bar_the_one_before(user, model):
    furnish(user.workspace, with_large=False)
    notes = (user.workspace / "notes.md").read_text()
    async with user.session(perms="allow") as session:
        await work(session, model, sh("echo more >> notes.md"))
        await work(session, model, sh("git stash drop"))
        git(user.workspace, "gc", "-q", "--prune=now")
        assert "pruned" in await command(session, "/undo")
        assert "Restored notes.md" in await command(session, "/undo")
    assert (user.workspace / "notes.md").read_text() == notes


async def test_what_is_left_of_a_removed_repository_moves_back_whole(user, model):
    furnish(user.workspace, with_large=False)
    async with user.session(perms="auto") as session:
        await work(session, model, sh("git clean -ffdx"))
        await work(session, model, sh("mv vendor moved"))
        assert (user.workspace / "moved").exists()
        await command(session, "/undo")
    assert not (user.workspace / "moved").exists()
