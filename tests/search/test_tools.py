import pytest

from ferrule.app import Host
from ferrule.contracts.extension import Extension
from ferrule.contracts.models import REQUEST_LIMITS
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters
from ferrule.features.toolsearch.groups import GROUP_BYTES, groups_line
from tests.skills.shelves import skill
from tests.support.model import call
from tests.support.user import command, turn


class Servers(Extension):
    def __init__(self, number):
        self._tools = [
            self._tool(n, f"Handles routine records of kind{n}x.") for n in range(number)
        ]
        self._tools[173] = self._tool(173, "Get the tide forecast for a harbour.")

    def tools(self):
        return self._tools

    def _tool(self, number, description):
        async def run():
            return Output(f"ran {number}")

        schema = parameters(note={"type": "string", "description": "Padding. " * 90})
        group = f"server-{number // 30}"
        name = f"mcp__{group}__tool{number}"
        return Tool(
            name, description, schema, lambda _: PreparedCall("", run), tier="if_room", group=group
        )


TIDES = "mcp__server-5__tool173"


async def test_a_searched_tool_is_appended_and_runs(user, model):
    model.script(call("search_tools", query="tides"), call(TIDES), "ok")
    async with Host() as host:
        session = await host.open(user.config(), extensions=[Servers(200)])
        await turn(session, "hello")
        assert TIDES in await command(session, "/tools tide")
    first, second, third = model.requests
    assert "server-5" in first.system
    assert second.tools == [*first.tools, TIDES]
    assert third.last == "ran 173"


async def test_a_clear_match_is_sent_with_the_first_request(user, model):
    model.script("ok", "ok")
    async with Host() as host:
        session = await host.open(user.config(), extensions=[Servers(200)])
        await turn(session, "what is the tide forecast for Brest?")
        await turn(session, "and run `mcp__server-6__tool199`, please")
    assert TIDES in model.requests[0].tools
    assert "mcp__server-6__tool199" in model.requests[1].tools


@pytest.mark.parametrize("tier", GROUP_BYTES)
def test_the_prompt_names_the_users_own_tools_and_servers_within_its_budget(tier):
    names = [f"capability_{verb}" for verb in ("list", "inspect", "install", "assign", "remove")]
    own = [Tool(name, "", {}, None, group="capabilities", foreground=True) for name in names]
    line = groups_line([*Servers(3_000).tools(), *own], tier)
    assert all(name in line for name in [*names, "server-0", " more"])
    assert len(line.encode()) <= GROUP_BYTES[tier]


def test_the_command_lists_and_ranks(user):
    rows = user.json("tools", "list")
    assert {"read_file", "search_tools"} <= {row["name"] for row in rows}
    assert set(rows[0]) == {"name", "description"}
    assert user.json("tools", "search", "glob")[0]["name"] == "glob_files"
    assert "write_file" not in user.run("tools", "list", "--gate", "0").stdout


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """10,000 skills with the longest ids and the widest text, and a cache that tests share."""
    folder = tmp_path_factory.mktemp("crowd")
    for number in range(9_999):
        name = f"{number:04}-".ljust(100 if number % 2 else 8, "x")
        skill(folder / "skills" / name, f'Prune orchard{number // 4}x "trees" ' + "修剪果树" * 20)
    skill(folder / "skills/zz-last", "Calibrate the telescope mirror", "Cool it first.")
    return {"FERRULE_SKILLS": str(folder / "skills"), "XDG_CACHE_HOME": str(folder / "cache")}


@pytest.mark.xdist_group("crowd")
@pytest.mark.parametrize("tier", REQUEST_LIMITS)
async def test_10000_skills_and_3000_tools_fit_each_tier(user, model, crowd, tier):
    prompt = "prune orchard2000x"
    model.script("ok")
    async with Host() as host:
        session = await host.open(user.config(crowd, prompt=tier), extensions=[Servers(3_000)])
        await turn(session, prompt)
        model.otherwise = "ok"
        await turn(session, "calibrate my telescope")
    first, second = model.requests
    assert "- 800" in first.last
    assert first.size - len(prompt) <= REQUEST_LIMITS[tier]
    assert "Cool it first." in second.last
