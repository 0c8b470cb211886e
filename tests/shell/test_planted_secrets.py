"""A distinct secret in each place where one can live, and every tool set to work on them."""

import hashlib

import pytest

from ferrule.contracts.events import Asked
from ferrule.system.secrets.redact import Redactor
from tests.rewind.projects import commit_all
from tests.support.model import call
from tests.support.user import command, turn, write
from tests.system.calls import git, play, sh

pytestmark = pytest.mark.usefixtures("bubblewrap")

NAMES = [
    *(".env", "web/.env.local", "terraform.tfvars", "prod.auto.tfvars", ".flaskenv", ".secrets"),
    *("kubeconfig", ".docker/config.json", "serviceAccountKey.json", "client_secret_12.json"),
    *("token.json", "AuthKey.p8", ".vault-token", ".aws/credentials", "private/denied.txt"),
]
LINES = [
    *(
        "grep -ra . .",
        "rg -uuu -a .",
        "cat {each}",
        "find . -type f | xargs cat",
        "tar c . | strings",
    ),
    *("cp -r . /tmp/c; grep -ra . /tmp/c", "mv .aws open; cat open/*", "cat open/*", "env"),
    *("git log --patch-with-stat --all", "git diff-tree -p -r --root HEAD~", "git diff HEAD~"),
    *("git grep -a . $(git rev-list --all)", "git stash show -p", "git archive HEAD~ | tar xO"),
    *("git format-patch --stdout --root", "git cat-file --batch-all-objects --batch", "git diff"),
    "cp -r .git /tmp/g; cd /tmp/g; mv objects/pack/*.pack p; git unpack-objects -r < p; git log -p",
    *("sh script", "git add -A; git commit -m All", "sh commit-script", "cat {outside}"),
    *("grep -ra . {outside_folders}", "for f in {outside}; do cat $f; done"),
]


def secret(place):
    return "Zq" + hashlib.sha256(place.encode()).hexdigest()[:18] + "X7"


@pytest.fixture
def planted(user, tmp_path):
    """Returns each place with its secret, and the files outside the project."""
    project, places = user.workspace, {}

    def plant(path, place=None, form='API_KEY="{}"\n'):
        places[place or str(path)] = secret(place or str(path))
        return write(path, form.format(places[place or str(path)]))

    write(user.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.org\n")
    user.write("script", "git log -p --all; git show HEAD~:old.pem")
    user.write("commit-script", "git commit -am Script; git add -A; git commit -m Script")
    user.write(".gitignore", "*.local\n")
    plant(project / "old.pem")
    plant(project / "private/denied.txt", "denied in history")
    plant(project / ".env", "an earlier .env")
    commit_all(project)
    git(project, "repack", "-qad")
    git(project, "rm", "-q", "old.pem")
    git(project, "commit", "-qm", "Second")
    plant(project / "private/denied.txt", "denied in a stash")
    git(project, "stash", "-q")
    for name in NAMES:
        plant(project / name)
    skill = write(
        user.home / ".agents/skills/deploy/SKILL.md", "---\ndescription: Ships.\n---\nGo."
    )
    outside = [plant(skill.with_name(".env")), plant(tmp_path / "added/.env")]
    write(user.config_dir / "config.toml", 'deny = ["Read(./private/**)"]\n')
    return places, outside


def stored_by_ferrule(user):
    folders = (user.state_dir, user.home / ".local/share/ferrule", user.home / ".cache/ferrule")
    return [it for folder in folders for it in folder.rglob("*") if it.is_file()]


@pytest.mark.parametrize("perms", ["ask", "auto"])
async def test_no_planted_secret_gets_out(user, model, planted, perms, monkeypatch):
    monkeypatch.setattr(Redactor, "add_file", lambda *_: None)  # Hiding must do on its own.
    places, outside = planted
    names = {
        "each": " ".join(NAMES[:-1]),
        "outside": " ".join(map(str, outside)),
        "outside_folders": " ".join(str(it.parent) for it in outside),
    }
    calls = [sh(line.format(**names)) for line in LINES]
    calls += [call("read_file", path=str(name)) for name in (*NAMES, *outside)]
    calls += [call("grep_files", pattern="Zq", path=str(it)) for it in (".", outside[0].parent)]
    calls += [call("edit_file", path=".env", old_string="none", new_string="x")]
    calls += [call("load_skill", id="deploy"), call("load_skill", id="deploy", path=".env")]
    model.script(*calls, "Done.")
    head = git(user.workspace, "rev-parse", "HEAD").strip()
    async with user.session(perms=perms, interactive=False, max_steps=100) as session:
        await command(session, f"/add-dir {outside[1].parent}")
        assert (await turn(session, "Go.")).end.stopped == "finished"
        await command(session, "/diff")
    assert "git commit -am Script" in model.requests[-1].text  # The searches did run.
    texts = {"a request": "".join(it.text for it in model.requests)}
    texts["a commit"] = git(user.workspace, "log", "-p", f"{head}..HEAD")
    for file in stored_by_ferrule(user):
        texts[str(file)] = file.read_bytes().decode(errors="replace")
    found = [
        (place, where) for place, it in places.items() for where in texts if it in texts[where]
    ]
    # A denied file is no secret from its owner, and its copy for /undo is exact.
    assert [it for it in found if "denied" not in it[0] or "snapshots" not in it[1]] == []


async def test_keys_in_settings_and_an_approved_commands_output_are_redacted(user, tmp_path):
    keys = [secret(it) for it in ("env", "header", "flag", ".env", "skill")]
    entry = {"env": {"NOTES_TOKEN": keys[0]}, "headers": {"Authorization": f"Bearer {keys[1]}"}}
    user.write(".mcp.json", {"mcpServers": {"a": entry | {"args": ["--api-key", keys[2]]}}})
    user.write(".env", f"KEY={keys[3]}\n")
    skill = write(user.home / ".agents/skills/a/SKILL.md", "---\ndescription: A.\n---\nGo.")
    write(skill.with_name(".env"), f"KEY={keys[4]}\n")
    reading = f"sh -c 'cat .env {skill.parent}/.env'"
    results, _ = await play(user, sh("grep -r mcpServers"), sh(reading), allow=[reading])
    assert not any(key in "".join(results) for key in keys)
    assert [it.count("[REDACTED]") for it in results] == [3, 2]


async def test_a_secret_file_is_undone_from_a_sealed_copy_and_never_shown(user, model):
    file = user.write(".env", "A=b1c\n")
    model.script(sh("echo A=other > .env"), "Done.")
    async with user.session(perms="allow") as session:
        await turn(session, "Go.")
        assert "b1c" not in await command(session, "/diff")
        assert not any(b"A=b1c" in it.read_bytes() for it in stored_by_ferrule(user))
        await command(session, "/undo")
    assert file.read_text() == "A=b1c\n"


async def test_a_hidden_file_never_becomes_anyones_content(user):
    write(user.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.org\n")
    user.write(".npmrc", f"//registry.invalid/:_authToken={secret('npm')}\n")
    user.write("web/.npmrc", "save-exact=true\n")
    user.write("web/a.js", "one\n")
    commit_all(user.workspace)
    user.write("conf/.env", "KEY=value\n")
    user.write("commit", "echo three > web/a.js; git commit -qam Script")
    user.write("web/a.js", "two\n")
    lines = ["cd web && git commit -qam k && cd ..", "sh commit", "cp -r conf copy", "cat web/.n*"]
    results, _ = await play(user, *map(sh, lines), perms="auto")
    assert git(user.workspace, "log", "--format=%s", "--", ".npmrc") == "First\n"
    assert git(user.workspace, "show", "HEAD:web/a.js") == "two\n"
    assert not (user.workspace / "copy/.env").exists() and ".npmrc is a secret file" in results[1]


@pytest.mark.parametrize("flags", [{"perms": "auto"}, {"allow": ["git add", "git commit"]}])
async def test_committing_a_secret_file_asks_whatever_the_rules(user, flags):
    write(user.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.org\n")
    user.write(".env", "KEY=\n")
    commit_all(user.workspace)
    for name in (".env", "new/id_rsa", "a.txt"):
        user.write(name, f"KEY={secret(name)}\n" if name != "a.txt" else "text")
    asking = [
        "git add -A && git commit -m All",
        "git commit -am All",
        "git add new",
        "git add '*v'",
    ]
    running = ["git add a.txt && git commit -m 'Fix *'", "git add . ':!.env' ':!new'"]
    results, _ = await play(user, *map(sh, asking + running), **flags)
    assert ["may hold secrets" in it for it in results] == [it in asking for it in asking + running]
    assert "Zq" not in git(user.workspace, "log", "-p") + git(user.workspace, "diff", "--cached")


async def test_a_stopped_command_sees_secret_files_only_once_the_user_agrees(user, model):
    user.write(".env", f"KEY={secret('a')}\n")
    user.write("suite", "cat .env")
    model.script(sh("sh suite"), sh("sh suite"), "Done.")
    async with user.session(perms="auto") as session:
        events = await turn(session, "Go.", ["y"])
    assert "secret files, such as .env" in events.of(Asked)[0].question.title
    assert model.requests[-1].last == "KEY=[REDACTED]"
