"""`ferrule tools`: the tools that the agent may call here."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.cli.output import print_rows, warn
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Notice
from ferrule.features.toolsearch.finder import Finder


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list every permitted tool")
    search = actions.add_parser("search", help="rank the tools for some words")
    search.add_argument("query", metavar="QUERY", nargs="+")
    search.add_argument("--limit", type=int, default=10, metavar="N", help="rows (default 10)")


async def run(args: Namespace, project: Project) -> int:
    if args.action == "search" and args.limit < 1:
        raise FerruleError(f"--limit is {args.limit}, but must be above 0.")
    async with project.inspect() as session:
        tools = list(session.tools.permitted().values())
        for event in session.log.past():
            if isinstance(event, Notice):
                warn(event.text)
    if args.action == "search":
        tools = Finder(project.index, tools).search(" ".join(args.query), args.limit)
    rows = [{"name": tool.name, "description": tool.description} for tool in tools]
    print_rows(rows, ("name", "description"), as_json=args.json, empty="No tool matches.")
    return 0
