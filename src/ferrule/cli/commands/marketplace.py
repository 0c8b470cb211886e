"""`ferrule marketplace`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import msgspec

from ferrule.app import Project
from ferrule.catalog import browse
from ferrule.catalog.shortform import from_short_form
from ferrule.catalog.types.descriptor import parse_descriptor
from ferrule.cli import installing
from ferrule.cli.output import print_blocks, print_json, print_outcome, print_rows
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import count

_PROVIDER = f"{', '.join(browse.PROVIDERS)}, or one that you have added"


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    searching = actions.add_parser("search", help="search the added marketplaces and skills-sh")
    searching.add_argument("query", metavar="QUERY", nargs="+")
    searching.add_argument("--provider", metavar="PROVIDER", help=f"only this one: {_PROVIDER}")
    searching.add_argument("--limit", metavar="N", type=int, default=20)
    for name, text in (("read", "show an entry; install nothing"), ("install", "install an entry")):
        action = actions.add_parser(name, help=text)
        action.add_argument("provider", metavar="PROVIDER", help=_PROVIDER)
        action.add_argument("id", metavar="ID", nargs="?" if name == "install" else None)
    installing.add_install_flags(action)
    adding = actions.add_parser("add", help="add a repository or folder with a marketplace.json")
    adding.add_argument("source", metavar="SOURCE", help="a folder, a git URL or owner/repo")
    adding.add_argument("--ref", help="a branch, tag or commit")
    adding.add_argument("--name", help="in place of its own")
    actions.add_parser("list", help="list the marketplaces")
    removing = actions.add_parser("remove", help="forget a marketplace; its plugins stay")
    removing.add_argument("name", metavar="NAME")


async def run(args: Namespace, project: Project) -> int:
    match args.action:
        case "search":
            query = " ".join(args.query)
            hits = await browse.search_any(project.catalog, query, args.provider, args.limit)
            rows, columns = msgspec.to_builtins(hits), ("id", "name", "description")
            lead = (
                ["provider"]
                if any(it.provider != (args.provider or "skills-sh") for it in hits)
                else []
            )
            print_rows(rows, [*lead, *columns], as_json=args.json, empty="Nothing matches.")
        case "install":
            return await _install(args, project)
        case "read":
            reading = await browse.read(project.catalog, args.provider, args.id)
            print_json(reading) if args.json else print_blocks(reading.blocks())
        case "add":
            raw = installing.at_ref(from_short_form(args.source, Path.cwd())["source"], args.ref)
            source = parse_descriptor({"source": raw}).source
            it = await browse.add(project.catalog, source, args.name, installing.terminal_answers())
            said = (
                f"Added {it.name}, with {count(it.plugins or 0, 'plugin')}. "
                f"Choose from them with `ferrule marketplace install {it.name}`."
            )
            print_outcome(said, as_json=args.json, **msgspec.to_builtins(it))
        case "remove":
            it = browse.remove(project.config, args.name)
            said = f"Removed {it.name}. What was installed from it stays."
            print_outcome(said, as_json=args.json, **msgspec.to_builtins(it))
        case _:
            rows = msgspec.to_builtins(browse.marketplaces(project.config))
            print_rows(rows, ("name", "plugins", "origin"), as_json=args.json)
    return 0


async def _install(args: Namespace, project: Project) -> int:
    if args.provider not in browse.PROVIDERS:
        source = msgspec.structs.replace(
            browse.source_of(project.config, args.provider), plugin=args.id
        )
        raw = {"kind": "plugin", "source": msgspec.to_builtins(source), "activate": True}
        return await installing.install(project, args, raw)
    if args.id is None:
        raise FerruleError("Name the entry to install. `ferrule marketplace search` finds its id.")
    reading = await browse.read(project.catalog, args.provider, args.id)
    return await installing.install(project, args, reading.descriptor)
