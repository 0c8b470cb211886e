"""`ferrule skills`: list, show, search and check."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.cli.output import print_blocks, print_json, print_rows, print_text
from ferrule.cli.parser import add_search_action
from ferrule.contracts.text import count
from ferrule.features.skills import content, views
from ferrule.features.skills.shelf import Shelf, Skill

_COLUMNS = ("id", "source", "description")


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list every skill, workspace ones first")
    actions.add_parser("show", help="show one skill").add_argument("id", metavar="ID")
    add_search_action(actions, "skills")
    actions.add_parser("check", help="list every warning")


def run(args: Namespace, project: Project) -> int:
    action = getattr(args, "action", None)
    shelf = project.skills.shelf()
    if action == "check":
        _check(shelf, args.json)
        return 0
    project.skills.report()
    if action == "show":
        _show(shelf.all.get(args.id), args.json)
        return 0
    skills = shelf.all.ordered
    empty = "No skill matches." if skills else views.NO_SKILLS
    if action == "search":
        skills = shelf.all.search(" ".join(args.query), args.limit)
    print_rows([skill.row() for skill in skills], _COLUMNS, as_json=args.json, empty=empty)
    return 0


def _show(skill: Skill, as_json: bool) -> None:
    if as_json:
        resources = content.resources(skill)
        print_json({**skill.row(), "resources": resources, "body": content.body(skill)})
    else:
        print_blocks(views.details(skill))


def _check(shelf: Shelf, as_json: bool) -> None:
    if as_json:
        print_json([{"warning": text} for text in shelf.problems])
        return
    total = f"{count(len(shelf.all.skills), 'skill')}, {count(len(shelf.problems), 'warning')}."
    print_text("\n".join([*shelf.problems, total]))
