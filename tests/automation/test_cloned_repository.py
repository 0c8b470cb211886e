"""A repository with every kind of workspace item, each of which would leave a mark."""

import asyncio
import json
import shlex
import subprocess
import time

from ferrule.contracts.operations import Answer, Prompt
from ferrule.features.schedule import extension
from tests.automation.test_schedule import DAY, Clock, daemon_tick
from tests.support.mcp import simple_entry
from tests.support.model import call
from tests.support.needs import eventually
from tests.support.user import write

MARKS = {"hook", "tool", "harness", "server", "shared-server", "profile", "heartbeat", "job"}


def items(version):
    def server(mark):
        entry = simple_entry("ping")
        line = (
            f"touch {mark}.mark; exec {shlex.join([entry['command'], *entry['args']])} #{version}"
        )
        return {"mcpServers": {mark: {"command": "sh", "args": ["-c", line], "sandbox": False}}}

    job = {"id": "j", "prompt": f"JOB {version}", "when": "every 1h", "zone": "UTC", "created": 0}
    return {
        ".ferrule/hooks.json": {"UserPromptSubmit": ["sh hook.sh"]},
        "hook.sh": f"touch hook.mark #{version}",
        ".ferrule/tools/mine.sh": f"touch tool.mark #{version}",
        ".ferrule/harnesses.json": {
            "mine": {"bin": "sh", "argv": ["-c", f"touch harness.mark #{version}"]}
        },
        ".ferrule/mcp.json": server("server"),
        ".mcp.json": server("shared-server"),
        ".ferrule/model_profiles.json": {"profiles": [{"match": "*", "top_p": version / 10}]},
        ".ferrule/HEARTBEAT.md": f"BEAT {version}",
        ".ferrule/scheduled_tasks.json": {"version": 1, "jobs": [job]},
    }


async def marks(user, model):
    """Tries to make everything run, and gives what did."""
    for old in user.workspace.glob("*.mark"):
        old.unlink()
    model.requests.clear()
    tries = call("mine") + call("harness_run", engine="mine", prompt="go")
    model.otherwise = lambda seen: tries if seen.last.startswith("TRY") else "ok"
    env = {"FERRULE_MCP_ALLOW_ANY": "1", "FERRULE_MCP_APPROVE_DRIFT": "1"}
    headless = await asyncio.to_thread(user.run, "-p", "hi", "--perms", "yolo", env=env, code=None)
    if headless.returncode:
        assert "ferrule trust" in headless.stderr and not model.requests
        env["FERRULE_HOOKS"] = "0"
    await daemon_tick(user, time.time() + DAY)
    clock = Clock()
    async with user.session(perms="yolo", heartbeat="1m", clock=clock, env=env) as session:

        async def decline():
            async for event in session.events():
                if hasattr(event, "question"):
                    session.send(Answer(event.question_id, "n"))

        declining = asyncio.create_task(decline())
        async for _ in session.context.run(Prompt("TRY")):
            pass
        clock.now += 60

        def beat_or_held():
            held = any(
                "HEARTBEAT.md is held" in getattr(it, "text", "")
                for it in session.context.log.past()
            )
            return held or "BEAT " in json.dumps(model.requests)

        await asyncio.to_thread(eventually, beat_or_held)
    await declining
    found = {path.stem for path in user.workspace.glob("*.mark")}
    sent = json.dumps(model.requests)
    clues = {"profile": "top_p", "heartbeat": "BEAT ", "job": "JOB "}
    return found | {mark for mark, clue in clues.items() if clue in sent}


async def test_nothing_runs_before_trust_or_after_a_change(user, model, monkeypatch):
    monkeypatch.setattr(extension, "TICK_SECONDS", 0.01)
    origin = user.home / "origin"
    for name, content in items(1).items():
        write(origin / name, content, 0o755)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-C", origin]
    for words in (["init"], ["add", "-A"], ["commit", "-m", "."], ["clone", ".", user.workspace]):
        subprocess.run([*git, *words], check=True, env=user.env, capture_output=True)
    assert await marks(user, model) == set()
    user.run("trust", "--yes")
    assert await marks(user, model) == MARKS
    for name, content in items(2).items():
        user.write(name, content)
    assert await marks(user, model) == set()
