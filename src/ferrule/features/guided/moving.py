"""Moves, copies or deletes a whole file. Code writes the command, so that it replaces nothing."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ferrule.features.guided import questions
from ferrule.features.guided.anchors import Anchors
from ferrule.features.guided.desk import NotDone, TurnMaterial
from ferrule.features.guided.questions import choose
from ferrule.features.guided.stage import GuidedStage


async def moving_command(
    stage: GuidedStage, desk: TurnMaterial, workspace: Path, named: Sequence[str]
) -> str | None:
    """None if the request turns out to be about a file's text."""
    if not named:
        raise NotDone("I could not tell which file you mean, so I did nothing. Please name it.")
    source, task = named[0], desk.task_without_names
    words = (it.rstrip(".") for it in re.findall(r"[\w./-]+", task))
    folders = [it for it in words if it.strip("./") and len(it) < 250 and (workspace / it).is_dir()]
    target = next(iter([*desk.files.missing_in(desk.task), *folders]), "")
    is_about_text = Anchors(task).of(desk.files.texts.get(source, ""))
    if not target and (len(named) > 1 or is_about_text):
        return None
    choices = ("move", "copy") if target else ("other", "delete")
    action = await choose(stage, questions.ACTION, desk.brief, choices)
    if action == "other":
        return None
    if action == "delete":
        return f"rm -- {shlex.quote(source)}"
    target = str(Path(target, Path(source).name)) if target in folders else target
    if (workspace / target).exists():
        raise NotDone(f"{target} exists already, so I left {source} where it is.")
    return f"{'mv' if action == 'move' else 'cp'} -n -- {shlex.quote(source)} {shlex.quote(target)}"
