"""`ferrule marketplace`."""

from argparse import ArgumentParser, Namespace

import msgspec

from ferrule.app import Project
from ferrule.catalog.browse import PROVIDERS, read, search
from ferrule.cli import installing
from ferrule.cli.output import print_blocks, print_json, print_rows


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    searching = actions.add_parser("search", help="search a marketplace")
    searching.add_argument("query", metavar="QUERY", nargs="+")
    searching.add_argument("--provider", choices=PROVIDERS, default=PROVIDERS[0])
    searching.add_argument("--limit", metavar="N", type=int, default=20)
    for name, text in (("read", "show an entry; install nothing"), ("install", "install an entry")):
        action = actions.add_parser(name, help=text)
        action.add_argument("provider", metavar="PROVIDER", choices=PROVIDERS)
        action.add_argument("id", metavar="ID")
    installing.add_install_flags(action)


async def run(args: Namespace, project: Project) -> int:
    if args.action == "search":
        hits = await search(project.config, " ".join(args.query), args.provider, args.limit)
        rows, columns = msgspec.to_builtins(hits), ("id", "name", "description")
        lead = ["provider"] if any(hit.provider != args.provider for hit in hits) else []
        print_rows(rows, [*lead, *columns], as_json=args.json, empty="Nothing matches.")
        return 0
    reading = await read(project.catalog, args.provider, args.id)
    if args.action == "install":
        return await installing.install(project, args, reading.descriptor)
    if args.json:
        print_json(reading)
    else:
        print_blocks(reading.blocks())
    return 0
