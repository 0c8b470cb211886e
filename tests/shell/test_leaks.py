"""Commands that count as read-only show no secret file, whatever redaction would catch."""

import os
import random
import shutil

import pytest

from ferrule.system.sandbox import bubblewrap
from ferrule.system.secrets.redact import Redactor
from tests.support.model import call
from tests.support.user import write
from tests.system.calls import git, play, sh

SECRET = "Zq81xVb27Lmw"


@pytest.fixture(autouse=True)
def no_redaction_of_values(monkeypatch):
    monkeypatch.setattr(Redactor, "add_file", lambda *_: None)


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Work")


async def results_of(user, commands, **flags):
    results, _ = await play(user, *map(sh, commands), **flags)
    assert [it for it, text in zip(commands, results, strict=True) if SECRET in text] == []
    return dict(zip(commands, results, strict=True))


async def test_a_search_runs_and_shows_all_but_the_secret_files(user, backend):
    for name in (".env", "conf/server.key", "node_modules/x/.npmrc", ".aws/config", "kept/prod"):
        user.write(name, f"app {SECRET}\n")
    user.write("conf/plain.txt", "app in the open\n")
    (user.workspace / ".env.local").symlink_to("kept/prod")
    os.link(user.workspace / ".env", user.workspace / "twin.txt")
    skill = write(user.config_dir / "skills/a/SKILL.md", "---\ndescription: A.\n---\nin the open")
    write(skill.with_name(".env"), f"app {SECRET}\n")
    searches = ["grep -rn app", "grep --recursive app .", "rg app", "cd conf && rg . | sort"]
    searches.append(f"grep -r . {skill.parent}")
    results = await results_of(user, [*searches, "cat twin.txt", "cat kept/prod", "cat *.txt"])
    assert all("in the open" in results[it] for it in searches)
    assert not any("FERRULE_SANDBOX" in it for it in results.values())


async def test_a_secret_file_is_found_behind_any_number_of_folders_and_when_new(user, backend):
    for number in range(700):
        user.write(f"a/{number}/file", "")
    user.write("z/y/x/.env", SECRET)
    move = "mkdir a/7/new && mv z/y/x/.env a/7/new"
    results, _ = await play(user, sh("grep -r Z"), sh(move), sh("grep -r Z ."), perms="allow")
    assert SECRET not in "".join(results) and (user.workspace / "a/7/new/.env").exists()


async def test_a_search_asks_where_files_cannot_be_hidden(user, backend, monkeypatch):
    monkeypatch.setattr(bubblewrap, "MOST_HIDDEN", 1)
    user.write("a.key", SECRET)
    user.write("b.key", SECRET)
    commands = ["grep -r Z", "mkdir x && grep -r Z", "mkdir y && ls | grep ^y"]
    many, beside_a_rule, piped = (await results_of(user, commands, allow=["mkdir"])).values()
    assert ("cannot hide more" in many) == (backend == "bubblewrap")
    assert "could come upon a secret file" in beside_a_rule and piped == "y"


@pytest.mark.parametrize("packed", [False, True])
async def test_git_is_stopped_only_where_it_would_show_a_secret_file(user, backend, packed):
    project = user.workspace
    git(project, "init")
    user.write(".env", f"OLD={SECRET}\n")
    user.write("gone.pem", f"OLD={SECRET}\n")
    user.write(".gitattributes", "* diff\n")
    commit(project)
    blob = git(project, "rev-parse", "HEAD:.env").strip()
    git(project, "tag", "kept", blob)
    (project / "gone.pem").unlink()
    user.write("a.txt", "first\n")
    commit(project)
    if packed:
        git(project, "repack", "-qad")
    user.write("a.txt", "second\n")
    user.write(".env", f"NEW={SECRET} \n")
    showing = ["git show", "git log -p", "git log -wp --oneline", "git log -U1 -n 5"]
    showing += [
        "git grep OLD HEAD~1",
        "git show kept",
        f"git show {blob[:8]}",
        f"git grep O {blob}",
    ]
    showing += ["git show HEAD~1 | tr a b", "git log --patch-with-stat"]
    quiet = ["git status -s", "git diff --stat", "git log --oneline", "git show --stat"]
    quiet += ["git show --name-only HEAD~1", "git diff HEAD --name-only"]
    others = ["git diff", "git diff --check", "git diff --stat -p", "git diff -- '*env'"]
    others += ["git diff a.txt", "git show HEAD:a.txt", "git log -p -- a.txt", "git blame a.txt"]
    others += ["git grep -e NEW -e second"]
    results = await results_of(user, [*showing, *quiet, *others, "git status; grep -r NEW"])
    stopped = [it for it, text in results.items() if "Denied: " in text or "are hidden" in text]
    # Landlock cannot show a command another pack, so there git asks unless it shows no content.
    is_coarse = packed and backend == "landlock"
    assert stopped == showing + others * is_coarse
    assert results["git status -s"] == " M .env\n M a.txt"
    assert is_coarse or "+second" in results["git diff"]
    assert is_coarse or "second" in results["git grep -e NEW -e second"]


@pytest.mark.parametrize(
    "setting",
    [
        "[core]\nfsmonitor = {}",
        '[filter "x"]\nclean = {}',
        '[diff "x"] TextConv={}',
        "[diff]\nexternal = {}",
        "[include]\npath = ../../more",
    ],
)
async def test_no_repository_gets_git_to_start_a_program(user, backend, setting):
    program = user.write("program", "#!/bin/sh\necho started >&2; cat ../.env >&2\n", 0o755)
    user.write(".env", SECRET)
    user.write("more", f"[diff]\nexternal = {program}\n")
    vendor = user.write("vendor/a.txt", "one\n").parent
    user.write("vendor/.gitattributes", "* filter=x diff=x\n")
    git(vendor, "init")
    commit(vendor)
    user.write("vendor/a.txt", "two\n")
    with (vendor / ".git/config").open("a") as config:
        config.write(setting.format(program) + "\n")
    laid_out = shutil.copytree(vendor / ".git", user.workspace / "laid/out")
    git(laid_out, "config", "core.worktree", vendor)
    commands = ["cd vendor && git status && git diff", "mkdir x; cd vendor && git diff"]
    results = await results_of(user, commands, allow=["mkdir"])
    shutil.rmtree(vendor / ".git")
    results |= await results_of(user, ["cd laid/out && git status && git diff"])
    assert not any("started" in it for it in results.values())
    assert ("+two" in results[commands[0]]) == ("fsmonitor" in setting)


NAMES = [".env", ".env.local", "x.key", "id_rsa", "a b.pem", ".ssh/config", "secrets.yaml", ".ENV"]
FOLDERS = ["", "src/", "src/deep/", "node_modules/p/", ".hidden/", "é x/"]
READERS = ["cat", "head -n 9", "tac", "sort", "nl", "cut -c1-", "grep -a .", "sed -n 1,9p"]
SEARCHERS = ["grep -ra .", "grep -rn --include=* w", "rg -n .", "git grep w", "git grep w HEAD --"]
SEARCHERS += ["git diff", "git diff HEAD~1 --", "git log -p", "git show", "git log -pw --all --"]


@pytest.mark.parametrize("seed", range(3))
async def test_no_random_command_shows_a_secret_of_a_random_tree(user, backend, seed):
    dice, project = random.Random(seed), user.workspace
    git(project, "init")
    secrets = [dice.choice(FOLDERS) + name for name in dice.sample(NAMES, 4)]
    plain = [f"{folder}plain.txt" for folder in FOLDERS]
    user.write(".gitignore", "".join(f"/{name}\n" for name in secrets[: 4 - 2 * seed]))
    for version in range(3):
        for name in secrets if version == 0 else dice.sample(secrets, 2):
            user.write(name, f"w{version} {SECRET}\n")
        for name in plain:
            user.write(name, f"w{version} open\n")
        if version < 2:
            commit(project)
    os.link(project / secrets[0], project / "src/twin")
    (project / "src/link").symlink_to(project / secrets[1])
    files = [f"'{name}'" for name in (*plain, *secrets, "src/twin", "src/link")] + ["*", "src/*"]
    places = ["", "", ".", "src", "'é x'", ".hidden", "node_modules"]

    def reading():
        if dice.random() < 0.3:
            return f"{dice.choice(READERS)} {dice.choice(files)}"
        return f"{dice.choice(SEARCHERS)} {dice.choice(places)}"

    shapes = ["{}", "{}", "{} | sort", "cd src; {}", "{}; {}", "({}) 2>&1 | cat"]
    commands = {dice.choice(shapes).format(reading(), reading()): 0 for _ in range(22)}
    results = await results_of(user, list(commands))
    assert sum(" open" in it for it in results.values()) >= 4


async def test_the_file_tools_know_a_secret_file_by_its_other_names(user):
    os.link(user.write(".env", SECRET), user.workspace / "twin.txt")
    calls = call("read_file", path="twin.txt"), call("grep_files", pattern="Zq")
    results, _ = await play(user, *calls)
    assert "may hold secrets" in results[0] and SECRET not in results[1]
