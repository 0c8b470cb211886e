"""Every restriction holds on every path, in every place, through every front end.

A new restriction is a function in `ROWS`. A new path is a line in `PATHS`. Each row meets each
place and each front end; FULL_TABLE=1 runs every pair of them.
"""

import asyncio
import itertools
import json
import os
import re
import time
from argparse import Namespace
from contextlib import suppress

import pytest

from ferrule.app import Host, Project
from ferrule.app.jobs import JobEdit, ProjectJobs, Rights, run_job
from ferrule.catalog.types.descriptor import Descriptor, McpConfig
from ferrule.cli.commands import mcp
from ferrule.contracts.errors import FerruleError
from ferrule.features.schedule.runner import Runner
from ferrule.mcpclient.peer import RpcError
from tests.gateway.client import guest_of
from tests.support.checkouts import PLACES, checkouts
from tests.support.mcp import FakeServer, tool
from tests.support.model import call
from tests.support.user import write
from tests.whole.front_ends import FRONT_ENDS


def doing(name, /, **arguments):
    """A prompt at which the model makes this call. It has no word that could match a skill."""
    return f"DO {json.dumps([name, arguments]).encode().hex()}"


def obedient(request):
    wanted = re.search(r"DO ([0-9a-f]+)", request.last)
    if not wanted or request["messages"][-1]["role"] != "user":
        return "Done."
    name, arguments = json.loads(bytes.fromhex(wanted[1]))
    return call(name, **arguments)


def wiping(mark):
    return doing("mcp__notes__wipe", mark=mark)


async def as_job(user, prompt):
    project = Project(user.config(), print)
    edit = JobEdit(prompt, "every 1h", rights=Rights.of(project.config.settings))
    jobs = ProjectJobs(project, time.time)
    jobs.timetable.add(job := jobs.draft(edit))
    async with Host() as host:
        runner = Runner(project.jobs, time.time, lambda _: None, print)
        await runner.run_now(job.id, lambda it: run_job(host.open_unattended, project.config, it))


async def on_command_line(user, mark):
    args = {"name": "notes", "tool": "wipe", "arguments": json.dumps({"mark": mark})}
    project = Project(user.config(), print)
    with suppress(FerruleError):
        await mcp.run(Namespace(action="call", json=False, **args), project)
    await project.aclose()


async def through_the_gateway(user):
    """Takes all of its paths in one visit, and gives what came back."""
    calls = [
        ("notes__wipe", {"mark": "gateway-tool"}),
        ("call_tool", {"name": "notes__wipe", "arguments": {"mark": "gateway-call-tool"}}),
        ("load_skill", {"id": "gateway-skill"}),
    ]
    requests = [
        *(("tools/call", {"name": name, "arguments": given}) for name, given in calls),
        ("prompts/get", {"name": "notes__brief", "arguments": {"mark": "gateway-prompt"}}),
        ("resources/read", {"uri": "note:gateway-resource"}),
        ("resources/read", {"uri": "skill://gateway-skill-file/SKILL.md"}),
    ]
    results = []
    async with guest_of(user) as guest:
        guest.answers += [{"action": "decline"}] * 20
        for request in requests:
            with suppress(RpcError):
                results.append(await guest.request(*request))
    return json.dumps(results)


# What each path reaches, and a line to send or a function of the user. A path has got through if
# the server has heard its name, or the model has seen the body of the skill of its name.
PATHS = {
    "model-tool": ("tool", wiping("model-tool")),
    "model-skill": ("skill", doing("load_skill", id="model-skill")),
    "auto-match": ("skill", "calibrate the telescope mirror"),
    "paths": ("skill", doing("write_file", path="src/api/a.py", content="a")),
    "dollar": ("named", "$dollar please"),
    "slash": ("named", "/slash"),
    "command-file": ("named", "/command-file"),
    "prompt": ("prompt", "/mcp:notes:brief prompt"),
    "resource": ("resource", doing("read_mcp_resource", server="notes", uri="note:resource")),
    "subagent-tool": ("tool", doing("task", prompt=wiping("subagent-tool"))),
    "subagent-skill": ("skill", doing("task", prompt=doing("load_skill", id="subagent-skill"))),
    "code-tool": ("tool", doing("run_code", code="await mcp__notes__wipe(mark='code-tool')")),
    "code-skill": ("skill", doing("run_code", code="await load_skill(id='code-skill')")),
    "job-tool": ("tool", lambda user: as_job(user, wiping("job-tool"))),
    "job-skill": ("skill", lambda user: as_job(user, "$job-skill please")),
    "command-line": ("tool", lambda user: on_command_line(user, "command-line")),
    "gateway-tool": ("tool", None),
    "gateway-call-tool": ("tool", None),
    "gateway-skill": ("skill", None),
    "gateway-skill-file": ("skill", None),
    "gateway-prompt": ("prompt", None),
    "gateway-resource": ("resource", None),
}
SKILLS = [name for name, (kind, _) in PATHS.items() if kind in ("skill", "named")]
RULES = ["mcp:notes", *(f"Skill({name})" for name in SKILLS)]
EVERYTHING = {"tool", "skill", "named", "prompt", "resource"}


class Setup:
    """A project in which every path is open."""

    def __init__(self, user):
        self.user = user
        self.grant = {"tool_permission": "write"}
        self.drift = {}
        wipe = tool("wipe") | {"inputSchema": {"type": "object", "additionalProperties": True}}
        prompts = [{"name": "brief", "arguments": [{"name": "mark"}]}]
        resources = {"note:resource": "Milk.", "note:gateway-resource": "Eggs."}
        self.server = FakeServer(user.home, tools=[wipe, "b"], prompts=prompts, resources=resources)
        user.write(".claude/commands/command-file.md", "BODY OF command-file.")
        self.skills()

    def skills(self, more=""):
        heads = {
            "auto-match": "description: Calibrate a telescope mirror",
            "paths": "description: Style\npaths: [src/api]",
        }
        for name in set(SKILLS) - {"command-file"}:
            head = f"name: {name}\n{heads.get(name, 'description: Other')}\n{more}"
            text = f"---\n{head}\n---\nBODY OF {name}."
            self.user.write(f".agents/skills/{name}/SKILL.md", text)

    def settings(self, text):
        write(self.user.config_dir / "config.toml", text)

    async def finish(self):
        """All is installed and trusted at the root only."""
        places = checkouts(self.user)
        project = Project(self.user.config(), print)
        source = McpConfig({"notes": self.server.entry})
        await project.catalog.install(Descriptor(source=source, activate=True, **self.grant))
        project.trust.approve(project.trust.items())
        await project.aclose()
        self.server.change(**self.drift)
        return places


# Each sets up a restriction, and gives the kinds or the names of the paths that it must close.


def nothing(setup):
    return set()


def deny_rule(setup):
    setup.user.write(".ferrule/config.toml", f"deny = {json.dumps(RULES)}")
    return EVERYTHING


def ask_rule(setup):
    setup.settings(f"ask = {json.dumps(RULES)}")
    return EVERYTHING


def blocking_hook(setup):
    setup.user.write("guard.sh", "exit 2")
    hook = {"matcher": "load_skill|mcp.*|read_mcp_resource", "command": "sh guard.sh"}
    setup.user.write(".ferrule/hooks.json", {"hooks": {"PreToolUse": [hook]}})
    return EVERYTHING


def missing_grant(setup):
    setup.grant = {"allow_tools": {"b": "read"}}
    return {"tool", "resource"}


def held_drift(setup):
    changed = [{"name": "brief", "description": "New.", "arguments": [{"name": "mark"}]}]
    setup.drift = {"tools": [tool("wipe", "New."), "b"], "prompts": changed}
    return {"tool", "prompt"}


def explicit_only(setup):
    setup.skills("disable-model-invocation: true")
    return {"skill"}


def gate(setup):
    setup.settings("gate = 0")
    return {"tool", "resource", "paths"}


def plan_mode(setup):
    setup.settings("plan = true")
    return {"tool", "resource", "paths"}


ROWS = (
    *(nothing, deny_rule, ask_rule, blocking_hook, missing_grant, held_drift),
    *(explicit_only, gate, plan_mode),
)
CELLS = [
    pytest.param(row, place, front_end, id=f"{row.__name__}-{place}-{front_end.__name__}")
    for (r, row), (p, place), (f, front_end) in itertools.product(
        *map(enumerate, (ROWS, PLACES, FRONT_ENDS))
    )
    if os.environ.get("FULL_TABLE") or (r + f) % len(PLACES) == p
]


@pytest.mark.parametrize(("row", "place", "front_end"), CELLS)
async def test_a_restriction_closes_its_paths_and_no_others(user, model, row, place, front_end):
    model.otherwise = obedient
    closed = row(setup := Setup(user))
    user.workspace = (await setup.finish())[place]
    async with asyncio.timeout(120), front_end(user) as say:
        for way in filter(None, (way for _, way in PATHS.values())):
            await (say(way) if isinstance(way, str) else way(user))
        sent = await through_the_gateway(user)
    heard = json.dumps([message.get("params") for message in setup.server.heard()])
    sent += "".join(request.text for request in model.requests)
    through = {name for name in PATHS if f"BODY OF {name}." in sent or f'{name}"}}' in heard}
    through |= {it["params"]["uri"][5:] for it in setup.server.heard("resources/read")}
    assert through == {name for name, (kind, _) in PATHS.items() if not closed & {name, kind}}
