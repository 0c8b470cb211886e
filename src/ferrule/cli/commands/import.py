"""`ferrule import`."""

import sys
from argparse import ArgumentParser, Namespace

import msgspec

from ferrule.app import Project
from ferrule.cli.output import print_blocks, print_json, print_text
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.setup import split_list
from ferrule.contracts.text import count
from ferrule.features.importing import wording


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="adopt all that is new")
    parser.add_argument("--only", metavar="ID,...", help="adopt just these")
    parser.add_argument("--remove", metavar="ID,...", help="take out what these imports wrote")


def run(args: Namespace, project: Project) -> int:
    if args.remove is not None:
        if args.only or not split_list(args.remove):
            raise FerruleError("--remove takes the ids of imported items, and goes without --only.")
        gone = project.importer.remove(split_list(args.remove))
        print_json({"removed": [it.id for it in gone]}) if args.json else print_text(
            wording.removal(gone)
        )
        return 0
    found = project.importer.find()
    new = [item.id for item in found.items if item.state == "new"]
    chosen = split_list(args.only) if args.only else new if args.yes else []
    if args.json:
        adopted = [item.id for item in project.importer.adopt(chosen)] if chosen else []
        print_json(msgspec.structs.asdict(project.importer.find()) | {"imported": adopted})
        return 0
    print_blocks(wording.overview(found))
    if new and not chosen:
        if not sys.stdin.isatty():
            print_text("Nothing was changed. Adopt all with --yes, or some with --only ID,...")
            return 0
        chosen = _choose(new)
    if found.items:
        print_text(wording.outcome(project.importer.adopt(chosen) if chosen else []))
    return 0


def _choose(ids: list[str]) -> list[str]:
    def ask(question: str) -> str:
        print(question, end=" ", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower()[:1]

    answer = ask(f"Import {count(len(ids), 'item')}? [y]es, [c]hoose, [N]o")
    if answer == "c":
        return [it for it in ids if ask(f"Import {it}? [y/N]") == "y"]
    return ids if answer == "y" else []
