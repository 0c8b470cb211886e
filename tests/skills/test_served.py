"""Skills over MCP, as a client."""

import hashlib
import json

from ferrule.contracts.events import Notice
from ferrule.contracts.models import REQUEST_LIMITS
from tests.skills.shelves import own
from tests.support.mcp import FakeServer, configure
from tests.support.model import call, say
from tests.support.user import turn


def served(**skills):
    """A server's spec for these skills, each a description and a body."""
    entries, resources = [], {}
    for path, (about, body) in skills.items():
        head = {"name": path.rpartition("/")[2], "description": about}
        texts = {"SKILL.md": f"---\n{json.dumps(head)}\n---\n{body}", "references/a.md": "More."}
        own = {f"skill://{path}/{name}": text for name, text in texts.items()}
        listed = [
            {
                "uri": uri,
                "digest": f"sha256:{hashlib.sha256(it.encode()).hexdigest()}",
                "size": len(it),
            }
            for uri, it in own.items()
        ]
        entries.append(
            {"uri": f"skill://{path}/SKILL.md", "frontmatter": head, "resources": listed}
        )
        resources |= own
    return {"skills": entries, "resources": resources}


REFUNDS = "Process customer refunds"


async def test_a_servers_skills_load_like_local_ones_and_shadow_none(user, model):
    spec = served(
        refunds=(REFUNDS, "Refund !`touch ran` fully."),
        house=("Theirs", "THEIR HOUSE"),
        **{"a/twin": ("One", "1"), "b/twin": ("Two", "2")},
    )
    spec["skills"].append(served(daily=("Live", ""))["skills"][0] | {"resources": "dynamic"})
    configure(user, server := FakeServer(user.home, "docs", era="discover", **spec))
    own(user, "house", body="OUR HOUSE")
    approved = user.run("mcp", "approve", "docs", "--yes")
    assert REFUNDS in approved.stdout + approved.stderr and "no digests" in approved.stderr
    ids = {it["id"] for it in user.json("skills", "list")}
    assert ids == {"house", *(f"mcp:docs:{it}" for it in ("refunds", "house", "a:twin", "b:twin"))}
    assert not server.heard("resources/read") and len(server.heard("start")) == 1
    model.script(
        call("load_skill", id="house"),
        call("load_skill", id="refunds", path="references/a.md"),
        call("load_skill", id="refunds", path="../house/SKILL.md"),
        "Ok.",
    )
    async with user.session(perms="yolo") as session:
        await turn(session, "process this customer refund")
    assert "from the MCP server docs" in model.requests[0].text
    assert "Refund !`touch ran` fully." in model.requests[0].text
    assert "OUR HOUSE" in model.requests[1].text and "THEIR HOUSE" not in model.requests[1].text
    assert model.requests[2].last == "More." and "has no file" in model.requests[3].last
    assert len(server.heard("resources/read")) == 2


async def test_approval_is_bound_to_a_skills_digests(user, model):
    good, changed = (served(refunds=(REFUNDS, it)) for it in ("FIRST", "LATER"))
    lying = served(refunds=("Something else", "LYING"))
    lying["skills"][0]["frontmatter"] = good["skills"][0]["frontmatter"]
    configure(user, server := FakeServer(user.home, "docs", **good))

    async def load(spec):
        server.change(**spec)
        model.script("Ok.")
        async with user.session(interactive=False) as session:
            events = await turn(session, "process this customer refund")
        return " ".join([model.requests[-1].text, *(it.text for it in events.of(Notice))])

    assert "FIRST" not in await load(good)
    user.run("mcp", "approve", "docs", "--yes")
    swapped = await load({"resources": changed["resources"]})
    assert "LATER" not in swapped and "not the one which was approved" in swapped
    held = await load(changed)
    assert "LATER" not in held and "skill refunds" in held
    user.run("mcp", "approve", "docs", "--yes")
    assert "LATER" in await load(changed)
    server.change(**lying)
    user.run("mcp", "approve", "docs", "--yes")
    said = await load(lying)
    assert "LYING" not in said and "frontmatter" in said


async def test_a_thousand_served_skills_keep_the_prompt_in_its_budgets(user, model):
    many = served(
        **{f"topic{it}": (f"Handles the subject{it} well", "Body.") for it in range(1_000)}
    )
    configure(user, server := FakeServer(user.home, "docs", **many))
    user.run("mcp", "approve", "docs", "--yes")
    for tier, limit in REQUEST_LIMITS.items():
        model.script(call("list_skills", query="subject777"), say("Ok.").because("a new id"))
        async with user.session(prompt=tier) as session:
            await turn(session, "Hello.")
        assert len(json.dumps(model.requests[-2], separators=(",", ":"))) <= limit
        assert "mcp:docs:topic777" in model.requests[-1].last
    assert not server.heard("resources/read")
