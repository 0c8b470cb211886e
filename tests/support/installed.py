"""Uses an installed `ferrule` that has no optional part: `installed COMMAND SCRATCH_FOLDER`."""

import asyncio
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

from tests.support import user as users
from tests.support.model import ScriptedModel, call


def run_a_turn(user):
    user.write("hours.txt", "Saturday: 14:00\n")
    user.model.script(
        call("grep_files", pattern=r"Sat\w+"),
        call("run_shell", command="cat hours.txt"),
        "At two.",
    )
    assert user.run("-p", "When does it close?").stdout == "At two.\n"
    results = user.model.requests[-1].results
    assert ["14:00" in result for result in results] == [True, True], results


async def use_the_gateway(user):
    skill = "---\nname: mending\ndescription: Mends punctured tyres\n---\nFind the hole.\n"
    users.write(user.home / ".agents/skills/mending/SKILL.md", skill)
    server = StdioServerParameters(
        command=str(users.FERRULE), args=["mcp", "serve"], env=user.env, cwd=user.workspace
    )
    async with Client(server) as client:
        found = await client.call_tool("search_tools", {"query": "mend a tyre"})
        assert "mending" in found.content[0].text, found


def read_loose_json(user):
    user.write(".mcp.json", '{ // Ours.\n"mcpServers": {"notes": {"command": "true"},},\n}')
    assert "notes" in user.run("mcp", "list", code=None).stdout
    user.write(".mcp.json", '{\n"mcpServers" {}}')
    listed = user.run("mcp", "list", code=None)
    assert "line 2: not valid JSON" in listed.stdout + listed.stderr


def miss_the_optional_parts(user):
    """As on a system that has no wheel for them."""
    user.env |= {"PIP_NO_INDEX": "1", "UV_OFFLINE": "1"}
    assert "needs onnxruntime" in user.run("index", code=2).stderr
    embedded = {"FERRULE_MODEL": "embedded", "FERRULE_BASE_URL": None}
    assert "needs xllamacpp" in user.run("-p", "Hello", env=embedded, code=None).stderr


if __name__ == "__main__":
    users.FERRULE = sys.argv[1]
    model = ScriptedModel()
    user = users.User(Path(sys.argv[2]), model)
    run_a_turn(user)
    asyncio.run(use_the_gateway(user))
    read_loose_json(user)
    miss_the_optional_parts(user)
    model.close()
    assert not model.faults
