"""`ferrule trust`."""

import pytest


def states(user):
    return {row["name"]: row["state"] for row in user.json("trust", "--list")}


def test_approve_change_delete_and_revoke(user):
    hooks = user.write(".ferrule/hooks.json", {"Stop": ["echo $DEPLOY_URL"]})
    refused = user.run("trust", code=2)
    assert "--yes" in refused.stderr and "reads DEPLOY_URL" in refused.stdout
    assert states(user) == {".ferrule/hooks.json": "new"}
    user.run("trust", "--yes")
    assert states(user) == {".ferrule/hooks.json": "trusted"}
    user.write(".ferrule/hooks.json", {"Stop": ["echo other"]})
    assert '+{"Stop": ["echo other"]}' in user.run("trust", "--yes").stdout
    hooks.unlink()
    assert states(user) == {".ferrule/hooks.json": "changed"}
    user.run("trust", "--revoke")
    assert states(user) == {}


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "python3 bin/check.py >> log.txt"},
        {"command": "sh -c 'cd . && python3 \"$CLAUDE_PROJECT_DIR\"/bin/check.py' > log.txt"},
        {"command": "python3", "args": ["check.py", "../log.txt"], "cwd": "bin"},
        {"command": ["python3", "-m", "bin.check"]},
    ],
)
def test_trust_covers_named_scripts_but_not_their_data(user, entry):
    user.write("bin/check.py", "print(1)")
    user.write("log.txt", "")
    user.write(".mcp.json", {"mcpServers": {"a": entry}})
    user.run("trust", "--yes")
    user.write("log.txt", "more")
    assert states(user) == {".mcp.json": "trusted"}
    user.write("bin/check.py", "print(2)")
    assert states(user) == {".mcp.json": "changed"}
