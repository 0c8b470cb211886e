"""Slash commands from Markdown files, and what they and skills fill in."""

import pytest

from ferrule.catalog.storage.assigned import Assigned
from ferrule.contracts.models import REQUEST_LIMITS
from ferrule.contracts.setup import Bundle
from ferrule.skillfile.placeholders import Arguments, pieces
from tests.support.model import call
from tests.support.user import command, turn, write


def sent(user, line, *flags):
    user.model.script("Done.")
    said = user.run("-p", line, *flags).stderr
    return user.model.requests[-1].last, said


def test_a_file_in_each_folder_is_a_command(user):
    user.write(
        ".claude/commands/ship.md", "\ufeff---\r\ndescription: Ship\r\n---\r\nShip $ARGUMENTS."
    )
    user.write(".ferrule/commands/git/tidy.md", "Tidy up.")
    write(user.home / ".claude/commands/ship.md", "The user's own.")
    write(user.config_dir / "commands/help.md", "Help me.")
    assert sent(user, "/ship it now")[0] == "Ship it now."
    assert sent(user, "/tidy the tree")[0] == "Tidy up.\n\nARGUMENTS: the tree"
    assert sent(user, "/user:ship")[0] == "The user's own."
    assert "/git:tidy" in user.run("-p", "/help").stdout
    assert "Run it as /user:help" in user.run("doctor", code=None).stdout
    assert "no command" in user.run("-p", "/user:help", "--bare", code=None).stderr


@pytest.mark.parametrize("path", [".claude/commands/fix.md", ".claude/skills/fix/SKILL.md"])
def test_arguments_commands_and_files_are_filled_in(user, backend, path):
    user.write("a.txt", "alpha")
    user.write("b.txt", "beta")
    user.write(path, "Second: $ARGUMENTS[1].\nOutput: !`cat a.txt`\nSee @b.txt and @types/node.")
    text, _ = sent(user, "/fix one two")
    assert "Second: two.\nOutput: alpha\nSee b.txt and @types/node." in text
    assert "The content of b.txt:\n1→beta" in text


def test_a_skill_that_the_model_loads_gets_its_command(user, backend, model):
    user.write("a.txt", "alpha")
    user.write(".claude/skills/zz/SKILL.md", "---\ndescription: Zz.\n---\nSeen: !`cat a.txt`")
    model.script(call("load_skill", id="zz"), "Done.")
    user.run("-p", "Go.")
    assert "Seen: alpha" in model.requests[1].last


def test_they_pass_the_normal_checks(user, backend):
    user.write(".env", "KEY=sesame-sesame")
    user.write("closed.txt", "closed words")
    user.write(".claude/commands/x.md", "!`touch made` @.env @closed.txt")
    text, said = sent(user, "/x", "--deny", "read:closed.txt")
    assert "sesame" not in text and "closed words" not in text
    assert "--allow touch" in said and not (user.workspace / "made").exists()
    sent(user, "/x", "--allow", "touch")
    assert (user.workspace / "made").exists()


def test_a_link_out_of_the_repository_is_not_a_command(user):
    user.write(".claude/commands/ok.md", "Fine.")
    (user.workspace / ".claude/commands/x.md").symlink_to(write(user.home / "diary.md", "Private."))
    assert "x.md is not read" in user.run("-p", "/x", code=None).stderr


@pytest.mark.parametrize(
    ("body", "typed", "filled"),
    [
        ("$0 to $1", "a 'b c'", "a to b c"),
        ("$1 to $2", "a b", "a to b"),
        ("Fix $1", "a b", "Fix b"),
        ("$ARGUMENTS and $1", "a b", "a b and $1"),
        ("[$ARGUMENTS[2]] \\$ARGUMENTS", "a", "[] \\$ARGUMENTS"),
        ("$ARGUMENTS", "it's !`ls` $ARGUMENTS[0]", "it's !`ls` $ARGUMENTS[0]"),
        (
            "$0: $1.50, $10, $1/month, $1 each, it costs $1",
            "a b",
            "a: $1.50, $10, $1/month, $1 each, it costs $1",
        ),
        (
            "$0 `awk '{print $2}'` awk '{print $1}'",
            "a b c",
            "a `awk '{print $2}'` awk '{print $1}'",
        ),
        ("$0\n```sh\necho $1\n```", "a b", "a\n```sh\necho $1\n```"),
        ("!`grep $0 x | awk '{print $1}'`", "'a; b' c", "grep 'a; b' x | awk '{print $1}'"),
        ('!`echo "$ARGUMENTS"`', '$(x) "', 'echo "\\$(x) \\""'),
        ("```!\nls $ARGUMENTS\n```", "a;b", "ls 'a;b'"),
        ("K=!`ls` $issue $HOME", "7", "K=!`ls` 7 $HOME"),
    ],
)
def test_what_is_a_place_for_an_argument(body, typed, filled):
    arguments = Arguments(body, typed, ["issue"], {})
    assert "".join(map(arguments.fill, pieces(body))) == filled


@pytest.mark.anyio
async def test_a_bundles_commands_have_its_name(user, model, monkeypatch):
    def bundle(name, *commands):
        for each in commands:
            write(user.home / name / f"commands/{each}.md", "In ${CLAUDE_PLUGIN_ROOT}.")
        return Bundle(name=name, root=user.home / name, commands=(user.home / name / "commands",))

    bundles = [bundle("kit", "audit", "only"), bundle("box", "audit")]
    monkeypatch.setattr(Assigned, "bundles", lambda _: bundles)
    async with user.session() as session:
        for line, name in (("/only", "kit"), ("/box:audit", "box")):
            model.script("Done.")
            await turn(session, line)
            assert model.requests[-1].last == f"In {user.home / name}."
        assert "could be /kit:audit or /box:audit" in await command(session, "/audit")


def test_the_budgets_hold_with_a_thousand_of_each(user, model):
    for n in range(1_000):
        head = f"---\nname: helper-{n}\ndescription: Keeps number{n} {'well ' * 60}\n---\n"
        user.write(f".claude/agents/a{n}.md", f"{head}Do it.")
        user.write(f".claude/commands/c{n}.md", f"{head}Do it.")
        user.write(f".claude/skills/s{n % 200}/SKILL.md", f"{head}Do it.")
    for tier, limit in REQUEST_LIMITS.items():
        model.script("Done.")
        user.run("-p", "Have an agent look after number777.", env={"FERRULE_PROMPT": tier})
        assert model.requests[-1].size <= limit, tier
        assert "- helper-777:" in model.requests[-1].system and "task" in model.requests[-1].tools
