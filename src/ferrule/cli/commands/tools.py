"""`ferrule tools`: the tools that the agent may call here."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project, inspect
from ferrule.cli.output import print_rows, warn
from ferrule.cli.parser import add_search_action
from ferrule.features.toolsearch.finder import ToolFinder


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list every permitted tool")
    add_search_action(actions, "tools")


async def run(args: Namespace, project: Project) -> int:
    async with inspect(project) as session:
        tools = list(session.tools.permitted().values())
        for text in session.notices():
            warn(text)
    if args.action == "search":
        tools = ToolFinder(project.index, tools).search(" ".join(args.query), args.limit)
    rows = [{"name": tool.name, "description": tool.description} for tool in tools]
    print_rows(rows, ("name", "description"), as_json=args.json, empty="No tool matches.")
    return 0
