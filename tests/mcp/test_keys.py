"""A stored key reaches the servers that were approved for it, and nothing else."""

import pytest

from ferrule.app import Project
from ferrule.catalog.sync import sync
from ferrule.catalog.types.decisions import NO, YES, Answers
from ferrule.catalog.types.descriptor import parse_descriptor
from ferrule.config.key_store import KeyStore
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Asked
from ferrule.contracts.operations import Answer
from tests.mcp.steps import ANY, approve_all, unattended, use
from tests.support.mcp import FakeServer, configure, tool
from tests.support.model import call
from tests.support.user import command, turn

KEY = "the-st0red-value"
TYPED = Answer("", "y", values={"NOTES_KEY": KEY})


def store_of(user):
    return KeyStore(user.config().places, print)


def taking(user, name="notes", variable="${NOTES_KEY}"):
    """A server that writes down the key that it was started with, and the file that it is in."""
    fake = FakeServer(user.home, name, tools=[tool("env", does="env")])
    got = fake.folder / f"{name}.got"
    script = f'printf %s "$GIVEN$NOTES_KEY" > {got}; exec "$@"'
    args = ["-c", script, "sh", fake.entry["command"], *fake.entry["args"]]
    return {"command": "sh", "args": args, "env": {"GIVEN": variable}}, got


def holders(user):
    files = (path for path in user.home.rglob("*") if path.is_file())
    return sorted(path.name for path in files if KEY.encode() in path.read_bytes())


async def test_from_storing_through_approval_to_removal(user):
    (notes, got), (other, others) = taking(user), taking(user, "other", "none")
    configure(user, notes=notes, other=other)
    assert [(it["name"], it["state"]) for it in user.json("secret", "list")] == [
        ("NOTES_KEY", "missing")
    ]
    user.run("secret", "set", "NOTES_KEY", input=f"\ufeff{KEY}\r\n")
    assert (user.state_dir / "keys.json").stat().st_mode & 0o077 == 0
    assert "does not get your stored NOTES_KEY" in user.run("mcp", "list").stdout
    assert not got.exists()
    user.run("mcp", "approve", "notes", "--yes")
    assert (got.read_text(), others.read_text()) == (KEY, "none")
    user.write("a.txt", f"It is {KEY}.")
    seen = await unattended(user, call("read_file", path="a.txt"), use("env"))
    assert all("[REDACTED]" in it for it in seen.results) and KEY not in str(seen.results)
    assert holders(user) == ["keys.json", "notes.got"]
    listed = user.run("secret", "list").stdout
    assert "NOTES_KEY" in listed and "notes" in listed and KEY not in listed
    await unattended(user, use("env"), env={"NOTES_KEY": "exported"})
    assert got.read_text() == "exported"
    user.run("secret", "remove", "NOTES_KEY")
    assert "ferrule secret set NOTES_KEY" in (await unattended(user, use("env"))).results[0]


async def test_an_edited_entry_loses_the_key_until_the_user_agrees(user):
    notes, got = taking(user)
    store_of(user).set("NOTES_KEY", value=KEY)
    configure(user, notes=notes)
    await approve_all(user)
    got.unlink()
    configure(user, notes=notes | {"cwd": "~"})
    async with user.session() as session:
        assert "does not get your stored" in await command(session, "/mcp restart notes", "n")
        assert not got.exists()
        await command(session, "/mcp approve notes", "yy")
    assert got.read_text() == KEY


async def test_a_key_may_come_from_a_command_that_runs_only_at_a_start(user):
    notes, got = taking(user)
    configure(user, notes=notes)
    user.run("secret", "set", "NOTES_KEY", "--command", "echo ran >> runs; echo the-st0red-v''alue")
    seen = await unattended(user, use("env"), use("env"), env=ANY)
    assert got.read_text() == KEY and KEY not in str(seen.results)
    assert ((user.home / "runs").read_text(), holders(user)) == ("ran\n", ["notes.got"])
    store_of(user).set("NOTES_KEY", command="echo vault is locked >&2; exit 1")
    assert (
        "NOTES_KEY exited with status 1: vault is locked"
        in (await unattended(user, use("env"))).results[0]
    )


async def test_a_session_asks_for_a_missing_key_and_can_change_it(user):
    notes, got = taking(user)
    configure(user, notes=notes)
    await unattended(user, env=ANY | {"NOTES_KEY": "exported"})
    user.model.script(use("env"), "Done.")
    async with user.session() as session:
        assert '"NOTES_KEY","missing","notes"' in await command(session, "/secret")
        (asked,) = (await turn(session, "Go.", [("y", "", TYPED.values)])).of(Asked)
        assert asked.question.form["properties"]["NOTES_KEY"]["writeOnly"]
        assert '"NOTES_KEY","stored"' in await command(session, "/secret")
        assert holders(user) == ["keys.json", "notes.got"] and got.read_text() == KEY
        assert "Removed" in await command(session, "/secret remove NOTES_KEY")
    assert not store_of(user).all()


async def test_an_install_and_a_sync_ask_for_a_missing_key_and_an_update_for_one_more(user):
    notes, got = taking(user)
    catalog, store = Project(user.config(), print).catalog, store_of(user)

    async def install(entry, **given):
        source = {"type": "mcp-config", "config": {"mcpServers": {"notes": entry}}}
        wanted = parse_descriptor(
            {"source": source, "toolPermission": "read", "replace": True, "activate": True}
        )
        return await catalog.install(wanted, Answers(given))

    with pytest.raises(FerruleError, match="ferrule secret set NOTES_KEY"):
        await install(notes)
    await install(notes, missing_keys=TYPED)
    assert holders(user) == ["keys.json", "notes.got"]
    user.run("capability", "lock")
    store.remove("NOTES_KEY")
    await sync(catalog, Answers({"missing_keys": TYPED}))
    assert KEY not in (user.workspace / ".ferrule/capabilities.lock").read_text()
    assert store.all()["NOTES_KEY"].value == KEY
    store.set("BANK_KEY", value="another-s3cret")
    greedy = notes | {"env": {"GIVEN": "${NOTES_KEY}${BANK_KEY:-}"}}
    for answers in ({}, {"more_keys": NO}):
        with pytest.raises(FerruleError, match="would get your stored BANK_KEY"):
            await install(greedy, **answers)
    assert got.read_text() == KEY
    await install(greedy, more_keys=YES)
    assert got.read_text() == f"{KEY}another-s3cret"


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        (f"A={KEY}", {"value": "x"}, "named like a variable"),
        ("A", {"value": " \n"}, "is empty"),
        ("A", {"value": "x", "command": "y"}, "not both"),
        ("A", {"value": "a\0b"}, "not text"),
        ("A", {"value": "\udcff"}, "not text"),
        ("A", {"value": "x" * 70_000}, "64 KiB"),
    ],
    ids=range(6),
)
def test_a_bad_key_is_refused_and_the_old_one_stays(user, name, given, cause):
    store = store_of(user)
    store.set("A", value="old")
    with pytest.raises(FerruleError, match=cause) as refusal:
        store.set(name, **given)
    assert KEY not in str(refusal.value) and store.all()["A"].value == "old"
