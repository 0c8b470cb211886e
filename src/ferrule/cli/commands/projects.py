"""`ferrule projects`: the folders that the daemon serves, and whose jobs it fires."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ferrule.app import Project
from ferrule.cli.output import print_outcome, print_rows
from ferrule.config.projects import Registry
from ferrule.contracts.errors import NotFound


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show them, and whether each one's folder is missing")
    add = actions.add_parser("add", help="serve a folder")
    add.add_argument("folder", metavar="DIR")
    remove = actions.add_parser("remove", help="stop serving one; nothing is deleted")
    remove.add_argument("folder", metavar="DIR|ID")


def run(args: Namespace, project: Project) -> int:
    registry = Registry(project.config.places.state, project.warn)
    match args.action:
        case "add":
            entry = registry.register(_real(args.folder))
            print_outcome(f"Added {entry.path}.", as_json=args.json, id=entry.id, path=entry.path)
        case "remove":
            _remove(args, registry)
        case _:
            rows = [
                {"id": it.id, "path": it.path, "missing": it.missing} for it in registry.projects()
            ]
            empty = "No projects. `ferrule projects add .` adds this folder."
            print_rows(rows, ("id", "missing", "path"), as_json=args.json, empty=empty)
    return 0


def _remove(args: Namespace, registry: Registry) -> None:
    names = (args.folder, str(_real(args.folder)))
    entry = next((it for it in registry.projects() if it.id in names or it.path in names), None)
    if entry is None:
        raise NotFound(f"{args.folder!r} is no project. See `ferrule projects list`.")
    registry.remove(entry.id)
    said = f"Removed {entry.path}. The daemon no longer fires its jobs. Nothing was deleted."
    print_outcome(said, as_json=args.json, removed=entry.id)


def _real(given: str) -> Path:
    return Path(os.path.realpath(given))
