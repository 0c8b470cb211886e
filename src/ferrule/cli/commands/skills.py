"""`ferrule skills`: list, show, search and check."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.cli.output import print_blocks, print_json, print_rows, print_text
from ferrule.cli.parser import add_search_action
from ferrule.contracts.text import count
from ferrule.features.skills import content, views
from ferrule.features.skills.snapshot import Skill, SkillSnapshot

_COLUMNS = ("id", "source", "description")


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list every skill, workspace ones first")
    actions.add_parser("show", help="show one skill").add_argument("id", metavar="ID")
    add_search_action(actions, "skills")
    actions.add_parser("check", help="list every warning")


def run(args: Namespace, project: Project) -> int:
    action = getattr(args, "action", None)
    if action == "search":
        project.index.meaning.load_early()
    snapshot = project.skills.snapshot()
    if action == "check":
        _check(snapshot, args.json)
        return 0
    project.skills.report()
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
        resources = content.resources(skill)
        print_json({**skill.row(), "resources": resources, "body": content.body(skill)})
    else:
        print_blocks(views.details(skill))


def _check(snapshot: SkillSnapshot, as_json: bool) -> None:
    if as_json:
        print_json([{"warning": text} for text in snapshot.problems])
        return
    total = (
        f"{count(len(snapshot.all.skills), 'skill')}, {count(len(snapshot.problems), 'warning')}."
    )
    print_text("\n".join([*snapshot.problems, total]))
