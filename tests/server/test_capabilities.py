from tests.catalog.kits import kit, marketplace
from tests.server.served import events_of
from tests.support.mcp import FakeServer, simple_entry, tool
from tests.support.model import call
from tests.support.user import command, turn, write


def skill(user, name):
    text = f"---\nname: {name}\ndescription: About {name}.\n---\nThe rules of {name}.\n"
    return {"type": "local", "path": str(write(user.home / name / "SKILL.md", text).parent)}


def test_the_three_states_and_their_clashes(daemon, user):
    other = user.home / "other"
    other.mkdir()
    here, there = f"{daemon.project()}/capabilities", f"{daemon.project(other)}/capabilities"

    def states(route):
        return [(it["enabled"], it["assigned"]) for it in daemon.get(route)]

    descriptor = {"kind": "skill", "source": skill(user, "pdf")}
    assert daemon.post(f"{here}/inspect", descriptor)["files"] == ["SKILL.md"]
    assert states(here) == []
    daemon.post(f"{here}/install", descriptor)
    assert states(here) == [(False, False)]
    daemon.post(f"{here}/assign", {"id": "pdf"}, 409)
    daemon.post(f"{here}/enable", {"id": "pdf"})
    daemon.post(f"{here}/assign", {"id": "pdf"})
    assert (states(here), states(there)) == ([(True, True)], [(True, False)])
    assert daemon.get(here) == user.json("capability", "list")
    refusal = daemon.post(f"{there}/remove", {"id": "pdf", "uninstall": True}, 409)
    assert str(user.workspace) in refusal["error"]
    assert daemon.post(f"{here}/update", {"id": "absent"}, 404)["code"] == "not_found"
    for fault, named in [({"source": {"type": "local"}}, "path"), ({"id": "a b"}, "id")]:
        assert named in daemon.post(f"{here}/install", descriptor | fault, 400)["error"]


def test_an_install_reports_its_progress(daemon):
    route = f"/api{daemon.project()}/capabilities/install"
    source = {"type": "mcp-config", "config": {"mcpServers": {"notes": simple_entry("search")}}}

    def reports(**fields):
        options = {"json": {"source": source, **fields}, "headers": {"Accept": "text/event-stream"}}
        with daemon.http.stream("POST", route, **options) as stream:
            return list(events_of(stream))

    assert "no tool 'absent'" in reports(allowTools=["absent"])[-1]["error"]
    *steps, end = reports(toolPermission="read", activate=True)
    assert any("Starting notes" in step["label"] for step in steps)
    assert end["result"]["grants"] == {"search": "read"}


def test_a_grant_is_for_the_tools_that_were_shown(daemon, user):
    route, server = f"{daemon.project()}/capabilities", FakeServer(user.home, tools=["search"])
    source = {"type": "mcp-config", "config": {"notes": server.entry}}
    daemon.post(f"{route}/install", {"source": source, "activate": True})
    shown = daemon.get(f"{route}/notes/tools")
    server.change(tools=["search", tool("erase", "Erases all.")])
    grant = {"id": "notes", "toolPermission": "exec"}
    refusal = daemon.post(f"{route}/assign", grant | {"digest": shown["digest"]}, 409)
    assert refusal["code"] == "tools_changed"
    assert daemon.get(route)[0]["grants"] == {}
    shown = daemon.get(f"{route}/notes/tools")
    assert shown["tools"]["erase"] == "Erases all."
    assert len(daemon.post(f"{route}/assign", grant | {"digest": shown["digest"]})["grants"]) == 2


def test_each_pasted_server_is_pinned_to_its_check(daemon):
    route, servers = f"{daemon.project()}/capabilities", {n: simple_entry("t") for n in "ab"}

    def post(verb, status, changes, **fields):
        source = {"type": "mcp-config", "config": servers | changes}
        return daemon.post(f"{route}/{verb}", {"source": source, **fields}, status)

    hashes = {it["id"]: it["hash"] for it in post("inspect", 200, {})}
    other = simple_entry("other")
    assert "b is refused" in post("install", 400, {"b": other}, hash=hashes)["error"]
    assert "none for c" in post("install", 400, {"c": other}, hash=hashes)["error"]
    assert daemon.get(route) == []
    assert len(post("install", 200, {}, hash=hashes)) == 2


async def test_running_sessions_on_both_sides_see_each_others_installs(daemon, user, model):
    route, served = f"{daemon.project()}/capabilities", daemon.session()
    model.otherwise = lambda request: (
        "Done." if request["messages"][-1]["role"] == "tool" else call("load_skill", id=wanted)
    )
    async with user.session() as terminal:
        wanted = "pdf"
        await turn(terminal, "first")
        daemon.turn(served, "first")
        assert "The rules" not in model.requests[-1].text

        daemon.post(f"{route}/install", {"source": skill(user, "pdf"), "activate": True})
        assert "pdf" in await command(terminal, "/skills")
        await turn(terminal, "again")
        assert "The rules of pdf." in model.requests[-1].text

        wanted = "csv"
        model.new_conversation()
        model.script(call("capability_install", source=skill(user, "csv"), activate=True))
        await command(terminal, "/perms yolo")
        await turn(terminal, "install it")
    assert [it["id"] for it in daemon.get(route)] == ["csv", "pdf"]
    daemon.turn(served, "again")
    assert "The rules of csv." in model.requests[-1].text


def test_plugins_from_an_added_marketplace(daemon, user):
    route, shop = f"{daemon.project()}/capabilities", user.home / "shop"
    marketplace(shop, *({"name": it, "source": f"./{kit(shop / it, it).name}"} for it in "ab"))
    source = {"type": "local", "path": str(shop)}
    assert daemon.post("/marketplaces", {"source": source})["plugins"] == 2
    assert daemon.get("/marketplaces/shop/search?q=a")[0]["id"] == "a"
    assert daemon.get("/marketplaces/shop/read?id=a")["descriptor"]["kind"] == "plugin"
    assert daemon.post(f"{route}/install", {"source": source}, 400)["code"] == "needs_choice"
    wanted = {"source": source, "all": True, "activate": True, "acceptHooks": ["b"]}
    assert [it["hooks"] for it in daemon.post(f"{route}/install", wanted)] == ["off", "on"]
    shown = daemon.get(f"{route}/a:notes/tools")
    daemon.post(
        f"{route}/assign", {"id": "a:notes", "allowTools": ["drop"], "digest": shown["digest"]}
    )
    assert daemon.get(route)[0]["servers"] == {"a:notes": {"drop": "exec"}}
    assert daemon.get(f"{route}/outdated") == []
    daemon.post("/marketplaces/remove", {"name": "shop"})
    assert len(daemon.get("/marketplaces")) == 3
