"""What reaches the model and the disk through the real tools."""

import base64
import random
import re
import textwrap

from tests.support.model import call
from tests.support.user import command
from tests.system.calls import git, play, sh

VALUE = "plum-Orchard-4417"
KEY = textwrap.wrap(base64.b64encode(random.Random(1).randbytes(1_190)).decode(), 64)


def stored(user):
    """All but the copies that /rewind puts back, which no tool or command can read."""
    files = [it for it in user.state_dir.rglob("*") if it.is_file()]
    files = [it for it in files if not {"snapshots", "undo"} & set(it.parts)]
    return "".join(it.read_text(errors="replace") for it in files)


async def test_the_values_of_secret_files_are_redacted_wherever_they_turn_up(user):
    user.write("api/.env", f"PORT=8080\nSIGNING={VALUE}\n")
    user.write("AGENTS.md", f"Sign with {VALUE}.")
    user.write("notes.txt", f"{VALUE} on 8080\n")
    user.write("make", "echo TOKEN=fresh-Value-90210 > .env; cat .env")
    results, _ = await play(
        user,
        call("read_file", path="notes.txt"),
        call("grep_files", pattern="8080"),
        sh("cat api/.env; seq 100000; cat notes.txt"),
        sh("sh make"),
        perms="allow",
    )
    assert results[0] == "1→[REDACTED] on 8080\n" and results[3] == "TOKEN=[REDACTED]"
    everything = stored(user) + user.model.requests[-1].system + "".join(results)
    assert VALUE not in everything and "Value-90210" not in everything


async def test_the_users_own_command_is_redacted(user):
    user.write(".env", f"SIGNING={VALUE}\n")
    async with user.session() as session:
        assert "SIGNING=[REDACTED]" in await command(session, "!cat .env")


async def test_a_key_in_an_ordinary_file_is_redacted_however_it_is_shown(user):
    lines = ["-----BEGIN PRIVATE KEY-----", *KEY, "-----END PRIVATE KEY-----"]
    user.write("deploy.yaml", "key: |\n" + "".join(f"  {line}\n" for line in lines))
    results, _ = await play(
        user,
        call("grep_files", pattern="."),
        call("grep_files", pattern=re.escape(KEY[3][:4])),
        call("read_file", path="deploy.yaml", offset=9, limit=2),
        call(
            "edit_file", path="deploy.yaml", old_string=f"key: |\n  {lines[0]}\n x", new_string=""
        ),
        sh("cat -n deploy.yaml"),
        sh("sed -n 7,9p deploy.yaml"),
        sh("head -c 300 deploy.yaml"),
        sh("tail -n 2 deploy.yaml"),
        sh("tac deploy.yaml"),
        sh("sort deploy.yaml"),
        sh("cut -c1-50 deploy.yaml"),
        sh("cat deploy.yaml | tr -d '\\n'"),
        sh("grep -v KEY deploy.yaml"),
        perms="allow",
    )
    assert [text for text in results if any(line[4:20] in text for line in KEY)] == []


async def test_a_remotes_password_and_a_secret_files_past_are_redacted(user, backend):
    git(user.workspace, "init")
    git(user.workspace, "remote", "add", "origin", "https://pat:Tr0ub4dor-99@host.invalid/a.git")
    user.write(".env", f"SIGNING={VALUE}\n")
    git(user.workspace, "add", ".")
    git(user.workspace, "commit", "-m", "First")
    user.write(".env", "")
    commands = ["git remote -v", "git remote -v | cut -d: -f3", "git log -p"]
    results, _ = await play(user, *map(sh, commands), perms="allow")
    assert "pat:[REDACTED]@host" in results[0] and "Tr0ub" not in results[1]
    assert "+SIGNING=[REDACTED]" in results[2]
