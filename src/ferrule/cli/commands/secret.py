"""`ferrule secret`: store the keys that MCP servers need."""

import sys
from argparse import ArgumentParser, Namespace

import msgspec

from ferrule.app import Project
from ferrule.app.keys import keys_of, store_of
from ferrule.cli.keys import read_key
from ferrule.cli.output import print_json, print_outcome, print_rows, warn
from ferrule.cli.stdin import read_stdin
from ferrule.config.key_store import check_key_name
from ferrule.contracts.errors import FerruleError
from ferrule.system.secrets.secret_values import SHORTEST


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("list", help="show the stored and missing keys by name, with their servers")
    store = actions.add_parser("set", help="store a key, from a prompt or from stdin")
    store.add_argument("name", metavar="NAME")
    store.add_argument(
        "--command",
        dest="key_command",
        metavar="COMMAND",
        help="store a command that prints the key, such as 'op read …'",
    )
    actions.add_parser("remove", help="forget a key").add_argument("name", metavar="NAME")


def run(args: Namespace, project: Project) -> int:
    if args.action == "set":
        _store(args, project)
        print_outcome(f"Stored {args.name}.", as_json=args.json, stored=args.name)
    elif args.action == "remove":
        store_of(project).remove(args.name)
        print_outcome(f"Removed {args.name}.", as_json=args.json, removed=args.name)
    elif args.json:
        print_json(keys_of(project))
    else:
        rows = [msgspec.structs.asdict(it) | {"state": it.in_words} for it in keys_of(project)]
        empty = "No key is stored. Store one with `ferrule secret set NAME`."
        print_rows(rows, ("name", "state", "servers"), as_json=False, empty=empty)
    return 0


def _store(args: Namespace, project: Project) -> None:
    check_key_name(name := args.name)
    if args.key_command is not None:
        if not args.key_command.strip():
            raise FerruleError("--command is empty. Nothing was stored.")
        store_of(project).set(name, command=args.key_command)
    else:
        value = read_key(f"The value of {name}") if sys.stdin.isatty() else read_stdin()
        store_of(project).set(name, value=value)
        if len(value.strip()) < SHORTEST:
            warn(f"{name} has under {SHORTEST} characters, which is too few to redact in results.")
    if project.config.env.get(name):
        warn(f"The variable {name} is set here, and is used in place of the stored key.")
