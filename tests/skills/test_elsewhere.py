"""Skills in other agents' folders, in a monorepo's packages and in subagents."""

import json

from tests.catalog.kits import files, hooks, kit
from tests.skills.shelves import own, skill
from tests.support.model import call, say
from tests.support.user import turn, write

IN_PROJECT = (".codex", ".cursor", ".github", ".gemini", ".opencode")
IN_HOME = (".codex", ".cursor", ".gemini", ".copilot", ".config/opencode")
UNREAD = ("~/.gemini/extensions", "~/.codex/prompts", "~/.codex/agents", ".cursor/agents")


def test_other_agents_folders_are_read_once_or_named(user):
    folders = [user.workspace / it for it in IN_PROJECT] + [user.home / it for it in IN_HOME]
    for number, folder in enumerate(folders):
        skill(folder / f"skills/own{number}")
        skill(folder / "skills/shared")
    for name in UNREAD:
        write(user.config().places.resolve(name) / "x.md", "")
    listed = user.run("skills", "list", "--json")
    assert len(json.loads(listed.stdout)) == len(folders) + 1 and not listed.stderr
    said = user.run("doctor", code=None).stdout
    assert all(f"{name}: not read" in said for name in UNREAD)


async def test_a_packages_skills_come_with_its_files_and_outlast_a_resume(user, model):
    for package in ("web", "api", "node_modules/x"):
        skill(user.workspace / package / ".claude/skills/widgets", body=f"Of {package}.")
        user.write(f"{package}/src/a.ts", "")
    reads = [call("read_file", path=f"{it}/src/a.ts") for it in ("node_modules/x", "web")]
    shell = call("run_shell", command="cat api/src/a.ts")
    model.script(*reads, shell, call("load_skill", id="widgets"), "Ok.")
    async with user.session(perms="yolo") as session:
        await turn(session, "Go.")
    assert "widgets" not in model.requests[1].text and "widgets" in model.requests[2].text
    assert "Of web." in model.requests[4].text
    model.script(call("load_skill", id="api:widgets"), "Ok.")
    async with user.session(resume="latest") as session:
        await turn(session, "Again.")
    assert "Of api." in model.requests[-1].text


def test_a_plugins_agent_and_skill_work_as_their_authors_write_them(user, model):
    agent = "---\ndescription: x\nallowedTools: [search]\nskills: [review, house, none]\n---\nGo."
    review = "---\nname: fancy\ndescription: x\n---\nRun {baseDir}/go."
    folder = files(
        kit(user.home / "kit"), {"agents/critic.md": agent, "skills/review/SKILL.md": review}
    )
    own(user, "house", body="HOUSE RULES")
    user.run("capability", "install", folder, "--yes")
    user.run("capability", "assign", "notes", "--allow-tools", "search,drop")
    model.script(
        call("task", agent="critic", prompt="Look."),
        say("Fine.").because("a subagent"),
        say("Done.").because("its parent"),
    )
    said = user.run("-p", "/kit:fancy now").stderr
    first, child = model.requests[:2]
    assert "/skills/review/go." in first.text and "{baseDir}" not in first.text
    assert "HOUSE RULES" in child.text and "/skills/review/go." in child.text
    assert set(child.tools) == {"mcp__plugin_kit_notes__search", "load_skill"}
    assert "without the skill none" in said


async def test_a_session_start_hook_sets_variables_for_later_commands(user, model):
    lines = ('export STAGE=\\"a b\\"', 'export PATH=\\"\\$PATH:/opt/tools\\"', "PLAIN=1")
    script = "; ".join(f'echo "{it}" >> "$CLAUDE_ENV_FILE"' for it in lines)
    write(user.config_dir / "hooks.json", hooks("SessionStart", script))
    model.script(call("run_shell", command='echo "$STAGE $PLAIN ${PATH##*:}"'), "Ok.")
    async with user.session(perms="yolo") as session:
        await turn(session, "Go.")
    assert "a b 1 /opt/tools" in model.requests[1].last
