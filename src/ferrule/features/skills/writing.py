"""Starts a new skill, and tells a model how one is written."""

import json
from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters
from ferrule.skillfile.standard import LONGEST, NAME_RULE, is_valid_name

EVALS = "evals/evals.json"

_GUIDE = """\
Write a project's skill to {project}/NAME/SKILL.md, or one for all projects to {user}/NAME/SKILL.md.
NAME is {rule}.

---
name: NAME
description: What it does and when to use it, in the words that a request would have.
---
The instructions, as Markdown.

Other keys: paths (globs; it loads when such a file is edited), disable-model-invocation: true \
(only /NAME loads it), user-invocable: false, argument-hint, when_to_use, license.
Long material goes beside it in references/ and scripts/. $ARGUMENTS is what follows /NAME.
Leave out secrets and home paths. `ferrule skills check NAME` checks it."""


def guide_tool(places: Places) -> Tool:
    """It has no tier, so it costs nothing until a search or a prompt finds it."""

    def prepare(_: Json) -> PreparedCall:
        async def run() -> Output:
            folders = {"project": _project_folder(places), "user": places.user_file("skills")}
            return Output(_GUIDE.format(rule=NAME_RULE, **folders))

        return PreparedCall("how to write a skill", run, parallel=True)

    about = "How to save, write or create a skill: where skills live, and their keys."
    return Tool("skill_format", about, parameters(), prepare, advertised=False)


def create(places: Places, name: str, description: str | None) -> Path:
    """Writes a skill with example evals in the project, and returns its folder."""
    if not is_valid_name(name):
        raise FerruleError(f"{one_line(name, 80)!r} cannot name a skill. Use {NAME_RULE}.")
    subject = name.replace("-", " ")
    description = " ".join((description or "").split()) or f"How we handle {subject}."
    if len(description) > LONGEST["description"]:
        raise FerruleError(f"A description has at most {LONGEST['description']:,} characters.")
    folder = _project_folder(places) / name
    if folder.exists() or folder.with_suffix(".md").exists():
        raise Conflict(f"The skill {name} is already in {places.shown(folder.parent)}.")
    import yaml

    head = yaml.safe_dump(
        {"name": name, "description": description}, sort_keys=False, allow_unicode=True, width=9_999
    )
    body = "Replace this with the steps, rules and facts that the model would not know by itself."
    case = {
        "id": 1,
        "prompt": f"Help me with {subject}.",
        "expected_output": "Say here what a good answer looks like.",
        "files": [],
        "expectations": ["The answer follows the steps of the skill."],
    }
    triggers = [
        {"query": description, "should_trigger": True},
        {"query": "What time is it?", "should_trigger": False},
    ]
    evals = {"skill_name": name, "evals": [case], "triggers": triggers}
    (folder / EVALS).parent.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\n{head}---\n\n{body}\n", encoding="utf-8")
    (folder / EVALS).write_text(json.dumps(evals, indent=2, ensure_ascii=False) + "\n", "utf-8")
    return folder


def _project_folder(places: Places) -> Path:
    return places.root / ".agents/skills"
