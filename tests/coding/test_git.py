import pytest

from ferrule.contracts.events import Asked, Notice
from tests.support.user import turn, write
from tests.system.calls import git, play, sh

pytestmark = pytest.mark.usefixtures("backend")


async def run(user, line, answers=(), **flags):
    user.model.script(sh(line), "ok")
    async with user.session(perms="allow", **flags) as session:
        return await turn(session, "go", answers)


def with_side_branch(user, name):
    for branch, text in (("main", "{}"), ("side", '{"model": "x"}')):
        git(user.workspace, "switch", "-qC", branch)
        user.write(name, text)
        user.write("src/b.txt", text)
        git(user.workspace, "add", "-A")
        git(user.workspace, "commit", "-qm", branch)
    git(user.workspace, "switch", "-q", "main")


@pytest.mark.parametrize("line", ["git switch side", "git merge side", "git cherry-pick side"])
@pytest.mark.parametrize(("name", "folder"), [(".claude/settings.json", "."), ("a.txt", "src")])
async def test_a_change_of_branch_is_whole_or_none(user, repository, backend, line, name, folder):
    with_side_branch(user, name)
    user.workspace = (repository / folder).resolve()
    asks = backend == "bubblewrap" or folder == "src"
    if asks:
        await run(user, line, ["n"])
        assert (repository / "src/b.txt").read_text() == "{}"
    await run(user, line, ["y"] * asks)
    assert "model" in (repository / name).read_text()
    assert git(repository, "status", "--short") == ""


async def test_everyday_settings_are_kept_without_a_word(user, repository):
    git(repository, "switch", "-qc", "old")
    line = "git config user.name Someone && git remote add up https://example.org/a.git"
    events = await run(user, f"{line} && git branch -m old new && git push -u origin new", ["y"])
    assert "origin.git is outside" in events.of(Asked)[0].question.title and not events.of(Notice)
    settings = git(repository, "config", "--list", "--local")
    assert all(it in settings for it in ("name=Someone", "up.url", "branch.new.remote=origin"))


async def test_a_worktree_is_made_whole_or_not_at_all(user, repository, tmp_path):
    await run(user, "git worktree add -b w ../w", ["n"])
    assert "w" not in git(repository, "branch") and not (tmp_path / "w").exists()
    await run(user, "git worktree add -b w ../w", ["y"])
    assert git(tmp_path / "w", "status", "--short", "--branch") == "## w\n"


async def test_submodules_are_set_up(user, repository, tmp_path):
    git(repository, "push", "-q", "origin", "main")
    allowed = ("-c", "protocol.file.allow=always")
    git(repository, *allowed, "submodule", "add", tmp_path / "origin.git", "sub")
    git(repository, "commit", "-qm", "Sub")
    git(tmp_path, "clone", "-q", repository, "clone")
    user.workspace = tmp_path / "clone"
    events = await run(user, f"git {' '.join(allowed)} submodule update --init", ["y"])
    assert (user.workspace / "sub/a.txt").exists() and "taken back" not in str(events)


@pytest.mark.parametrize(
    "line",
    [
        "git config core.fsmonitor ./run",
        "git config Alias.st '!./run'",
        "git remote add x 'ext::./run'",
        "git branch b; printf '[include]\\npath = ../run\\n' >> .git/config",
        "git branch b; cp .git/config c; echo '[core] pager = ./run' >> c; ln -sf ../c .git/config",
        "git init -q new; git -C new config core.sshCommand ./run",
        "git init -q new; echo ./run > new/.git/hooks/post-checkout",
    ],
)
async def test_a_setting_that_can_start_a_program_is_never_kept_unasked(user, repository, line):
    _, notices = await play(user, sh(line), perms="yolo")
    files = [*repository.glob("**/.git/config"), *repository.glob("**/.git/hooks/post-checkout")]
    assert "taken back" in notices and not any("/run" in it.read_text() for it in files)
    assert "origin.git" in git(repository, "remote", "-v")


async def test_such_a_setting_is_shown_and_can_be_kept(user, repository):
    events = await run(user, "git config core.editor vim", ["y"])
    assert "core.editor = vim" in events.of(Asked)[0].question.text
    assert git(repository, "config", "core.editor") == "vim\n"


async def test_a_hint_names_only_a_way_out_that_is_open(user, model):
    file = write(user.home / "notes", "words")
    await run(user, f"cat {file}")
    assert "unsandboxed" in model.requests[-1].last
    await run(user, f"cat {file}", gate=2)
    (result,), _ = await play(user, sh(f"cat {file}"), perms="allow")
    assert "unsandboxed" not in model.requests[-3].last + result and "sandbox" in result
    model.script(sh(f"cat {file}", unsandboxed=True), "ok").new_conversation()
    async with user.session() as session:
        await turn(session, "go", ["y"])
    assert model.requests[-1].last == "words"
