"""`ferrule skills`: list, show, search and check."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.cli.output import print_blocks, print_json, print_rows, print_text
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import count, encodable
from ferrule.features.skills import content, views
from ferrule.features.skills.shelf import Shelf, Skill

_COLUMNS = ("id", "source", "description")


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list every skill, workspace ones first")
    actions.add_parser("show", help="show one skill").add_argument("id", metavar="ID")
    search = actions.add_parser("search", help="rank the skills for some words")
    search.add_argument("query", metavar="QUERY", nargs="+")
    search.add_argument("--limit", type=int, default=10, metavar="N", help="rows (default 10)")
    actions.add_parser("check", help="list every warning")


def run(args: Namespace, project: Project) -> int:
    action = getattr(args, "action", None)
    if action == "search" and args.limit < 1:
        raise FerruleError(f"--limit is {args.limit}, but must be above 0.")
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
        resources = [encodable(name) for name in content.resources(skill)]
        print_json({**skill.row(), "resources": resources, "body": content.body(skill)})
    else:
        print_blocks(views.details(skill))


def _check(shelf: Shelf, as_json: bool) -> None:
    if as_json:
        print_json([{"warning": encodable(text)} for text in shelf.problems])
        return
    total = f"{count(len(shelf.all.skills), 'skill')}, {count(len(shelf.problems), 'warning')}."
    print_text("\n".join([*shelf.problems, total]))
