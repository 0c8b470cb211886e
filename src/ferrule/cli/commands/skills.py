"""`ferrule skills`: list, show and search them, and write, check and measure one."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ferrule.app import Host, Project
from ferrule.app.host import inspect
from ferrule.cli.output import print_blocks, print_json, print_outcome, print_rows, print_text
from ferrule.cli.parser import add_search_action
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.text import count
from ferrule.features.skills import content, views, writing
from ferrule.features.skills.snapshot import Skill, SkillSnapshot

_COLUMNS = ("id", "source", "description")
_MOST_COSTED = 10
_MOST_RUNS = 100


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list every skill, workspace ones first")
    actions.add_parser("show", help="show one skill").add_argument("id", metavar="ID")
    add_search_action(actions, "skills")
    new = actions.add_parser("new", help="start a skill in this project, with example evals")
    new.add_argument("name", metavar="NAME")
    new.add_argument("--description", metavar="TEXT", help="what it does, and when to use it")
    check = actions.add_parser("check", help="find mistakes in some skills, or in all")
    check.add_argument("targets", metavar="ID|PATH", nargs="*")
    check.add_argument("--strict", action="store_true", help="exit with 1 if there is any")
    why = actions.add_parser("why", help="show what a prompt would load or name, and why")
    why.add_argument("prompt", metavar="PROMPT", nargs="+")
    measure = actions.add_parser("eval", help="run a skill's evals with and without it")
    measure.add_argument("id", metavar="ID")
    measure.add_argument("--runs", metavar="N", type=int, default=3, help="of each side (3)")
    measure.add_argument("--triggers", action="store_true", help="only those, with no model")


async def run(args: Namespace, project: Project) -> int:
    action = getattr(args, "action", None)
    if action == "new":
        _new(args, project)
        return 0
    if action == "search":
        project.index.meaning.load_early()
    if action == "check":
        return _check(args, project, project.skills.snapshot())
    async with inspect(project):  # A session knows the skills of its MCP servers too.
        snapshot = project.skills.snapshot()
        project.skills.report()
    if action == "eval":
        return await _eval(args, project, snapshot)
    if action == "why":
        _why(args, snapshot)
        return 0
    if action == "show":
        _show(snapshot.all.get(args.id), args.json)
        return 0
    skills = snapshot.all.ordered
    empty = "No skill matches." if skills else views.NO_SKILLS
    if action == "search":
        skills = snapshot.all.search(" ".join(args.query), args.limit)
    print_rows([skill.row() for skill in skills], _COLUMNS, as_json=args.json, empty=empty)
    return 0


def _show(skill: Skill, as_json: bool) -> None:
    if as_json:
        resources, body = views.files_and_body(skill)
        print_json({**skill.row(), "resources": resources, "body": body})
    else:
        print_blocks(views.details(skill))


def _new(args: Namespace, project: Project) -> None:
    places = project.config.places
    folder = writing.create(places, args.name, args.description)
    said = (
        f"Made {places.shown(folder)}/SKILL.md and {writing.EVALS} beside it. Write both, and then "
        f"run `ferrule skills check {args.name}` and `ferrule skills eval {args.name}`."
    )
    print_outcome(said, as_json=args.json, id=args.name, path=str(folder / "SKILL.md"))


def _check(args: Namespace, project: Project, snapshot: SkillSnapshot) -> int:
    from ferrule.features.skills.check import of_loading, remarks
    from ferrule.features.skills.lint import tokens_of

    skills, problems = ([], []) if args.targets else (snapshot.all.ordered, snapshot.problems)
    for target in args.targets:
        if os.path.lexists(target) and ("/" in target or not snapshot.all.find(target)):
            there = project.skills.at(Path(target).absolute())
            if not (there.all.skills or there.problems):
                raise NotFound(f"{target} holds no skill.")
            skills, problems = [*skills, *there.all.ordered], [*problems, *there.problems]
        else:
            skill = snapshot.all.get(target)
            skills, problems = [*skills, skill], [*problems, *skill.traits.warnings]
    found = [*map(of_loading, problems), *remarks(skills, snapshot.for_model, project.skills.root)]
    if not (args.targets or args.strict):  # Such a skill works here, and only fails elsewhere.
        found = [it for it in found if it.rule != "portability"]
    if args.json:
        print_json(found)
    else:
        costs = [
            f"{it.id} costs about {tokens_of(it.id + it.description):,} tokens where it is listed, "
            f"and {tokens_of(content.body(it)):,} when it is loaded."
            for it in (skills if args.targets and len(skills) <= _MOST_COSTED else ())
        ]
        total = f"{count(len(skills), 'skill')}, {count(len(found), 'warning')}."
        print_text("\n".join([*(it.warning for it in found), *costs, total]))
    return int(args.strict and bool(found))


def _why(args: Namespace, snapshot: SkillSnapshot) -> None:
    from ferrule.features.skills import why

    rows = why.reasons(snapshot, " ".join(args.prompt))
    print_json(rows) if args.json else print_blocks(why.blocks(rows))


async def _eval(args: Namespace, project: Project, snapshot: SkillSnapshot) -> int:
    from ferrule.app.skill_trials import Trials
    from ferrule.features.skills import evals, tally
    from ferrule.headless.progress import ProgressLine

    if not 0 < args.runs <= _MOST_RUNS:
        raise FerruleError(f"--runs must be from 1 to {_MOST_RUNS}.")
    skill, line = snapshot.all.get(args.id), ProgressLine()
    given = evals.read_evals(skill)
    triggers = [evals.triggered(skill, it, snapshot.for_model) for it in given.triggers]
    async with Host() as host:
        trials = Trials(host, project.config, skill, line.show)
        try:
            cases = await trials.run(() if args.triggers else given.evals, args.runs)
        finally:
            line.clear()
    report = tally.report(skill.id, trials.model, cases, triggers)
    print_json(report) if args.json else print_blocks(report.blocks())
    return 0
