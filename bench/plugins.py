"""Installs whole collections, checks that no part is lost, and times a turn and a `sync` with them.

    python bench/plugins.py FOLDER... [--hooks PLUGIN] [--runs N]

Each FOLDER is a git checkout of a marketplace or a plugin. Parts are counted here from its files,
with none of Ferrule's code. No server is started, and only the hooks of `--hooks` are accepted.
"""

import argparse
import asyncio
import json
import re
import resource
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ferrule.contracts.models import REQUEST_LIMITS
from ferrule.features.commands import FileCommands
from tests.support.model import ScriptedModel, call
from tests.support.user import User

PROMPT = "Say hello."
MOST_SLOWDOWN = 1.25
MOST_SYNC_SECONDS = 20


def loaded(path):
    return json.loads(path.read_text()) if path.exists() else {}


def parts_in(folder):
    """Each as its plugin, its kind, and its path, its name, or its event and command."""
    listed = loaded(folder / ".claude-plugin/marketplace.json").get("plugins")
    own = {**loaded(folder / ".claude-plugin/plugin.json"), "source": "."}
    for entry in (it for it in listed or [own] if isinstance(it["source"], str)):
        plugin, root = entry["name"], folder / entry["source"]
        shared = entry.get("skills") if root == folder else None
        skills = [root / it for it in shared or ()] or [
            it.parent for it in root.glob("skills/*/SKILL.md")
        ]
        yield from ((plugin, "skill", str(it.relative_to(root))) for it in skills)
        for kind in ("command", "agent"):
            yield from (
                (plugin, kind, str(it.relative_to(root))) for it in root.glob(f"{kind}s/**/*.md")
            )
        for event, groups in loaded(root / "hooks/hooks.json").get("hooks", {}).items():
            hooks = (it for group in groups for it in group["hooks"])
            yield from ((plugin, "hook", (event, it.get("command"))) for it in hooks)
        servers = loaded(root / ".mcp.json")
        yield from (
            (plugin, "server", it.replace(" ", "-")) for it in servers.get("mcpServers", servers)
        )


async def live_names(user):
    """What a session has, by kind."""
    async with user.session(interactive=False) as session:
        files = next(it for it in session.context.extensions if isinstance(it, FileCommands))
        hidden = {
            it.name
            for each in session.context.extensions
            if each is not files
            for it in each.commands()
        }
        commands = {it.name for it in files.commands()}
        roster = next(it for it in session.context.extensions if hasattr(it, "roster")).roster()
    skills = {it["id"] for it in user.json("skills", "list")}
    return {"skill": skills, "command": commands - hidden, "agent": roster}


def is_same(shown, kind, key):
    if kind != "hook":
        return shown.get("name" if kind == "server" else "path") == key
    event, command = key
    if "runs" in shown:
        return shown["name"].startswith(event) and shown["runs"] == command
    return shown["name"] == event or f" {event} hook " in shown["problem"]


def fate(part, rows, live):
    plugin, kind, key = part
    parts = rows.get(plugin, {}).get("parts", ())
    found = next((it for it in parts if it["kind"] == kind and is_same(it, kind, key)), None)
    if found is None or found.get("problem"):
        return "named as not usable" if found else "LOST"
    name = f"{plugin}:{found['name']}"
    if kind == "agent":
        return "usable" if live[kind].find(name) else "LOST"
    return "usable" if kind == "hook" or name in live.get(kind, rows[plugin]["servers"]) else "LOST"


def timed(user, *words, **options):
    """Seconds by the clock, and of the processor."""
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    user.run(*words, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def turn_ratio(label, plain, user, runs):
    """The two take turns, so that a busy machine slows both."""
    pairs = [[timed(who, "-p", PROMPT) for who in (plain, user)] for _ in range(runs + 1)][1:]
    for index, measure in enumerate(("clock", "processor")):
        without, with_all = (statistics.median(it[who][index] for it in pairs) for who in (0, 1))
        ratio = with_all / without
        print(f"{label}, {measure}: {with_all:.3f} s against {without:.3f} s, {ratio:.2f} times")
    return ratio <= MOST_SLOWDOWN


def first_requests(user):
    for tier, limit in REQUEST_LIMITS.items():
        user.run("-p", PROMPT, env={"FERRULE_PROMPT": tier})
        size = len(
            json.dumps(user.model.requests[-1], separators=(",", ":"), ensure_ascii=False).encode()
        )
        print(f"First request, {tier}: {size:,} of {limit:,} bytes")
        yield size <= limit


def hooks_and_links(user, plugin):
    """Whether a start-up hook's text reaches the model, and a skill reads a sibling's file."""
    skills = [it for it in user.json("skills", "list") if it["id"].startswith(f"{plugin}:")]
    links = (
        (it["id"], link, Path(it["path"]).parent / link)
        for it in skills
        for link in re.findall(r"\.\./[\w-]+/[\w/-]+\.md", Path(it["path"]).read_text())
    )
    skill, link, file = next(it for it in links if it[2].exists())
    user.run("-p", PROMPT)
    before = len(user.model.requests[-1].text)
    user.run("capability", "assign", plugin, "--yes")
    user.model.script(call("load_skill", id=skill, path=link), "Done.")
    user.run("-p", PROMPT)
    first, second = user.model.requests[-2:]
    is_read = file.read_text()[:200] in second.last
    print(f"The hooks of {plugin} add {len(first.text) - before:,} characters to the first request")
    print(f"{skill} {'reads' if is_read else 'CANNOT READ'} {link}")
    return len(first.text) > before and is_read


def main(args, root, model):
    user, plain, second = (User(root / name, model) for name in ("user", "plain", "second"))
    model.otherwise = lambda request: "Done."
    for folder in args.folders:
        seconds, _ = timed(user, "capability", "install", folder.as_uri(), "--all", "--no-hooks")
        print(f"{folder.name}: installed in {seconds:.1f} s")
    rows = {it["id"]: it for it in user.json("capability", "list")}
    live = asyncio.run(live_names(user))
    fates = [(part, fate(part, rows, live)) for it in args.folders for part in parts_in(it)]
    for (kind, state), number in sorted(Counter((it[1], state) for it, state in fates).items()):
        print(f"{number:>5} {kind}s {state}")
    lost = [part for part, state in fates if state == "LOST"]
    print(f"{len(rows)} entries. Lost: {lost or 'nothing'}")

    user.run("capability", "lock")
    shutil.copytree(user.workspace, second.workspace, dirs_exist_ok=True)
    seconds, _ = timed(second, "sync", "--yes")
    second.run("sync", "--check")
    print(f"sync in a second home: {seconds:.1f} s")
    passed = [not lost, seconds < MOST_SYNC_SECONDS, *first_requests(user)]
    passed.append(turn_ratio("A turn", plain, user, args.runs))
    if args.hooks:
        passed.append(hooks_and_links(user, args.hooks))
        turn_ratio("A first turn with those hooks", plain, user, args.runs)
    return all(passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=lambda it: Path(it).resolve())
    parser.add_argument("--hooks", metavar="PLUGIN")
    parser.add_argument("--runs", type=int, default=15)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(parser.parse_args(), Path(scratch).resolve(), ScriptedModel()))
