"""`ferrule sessions`."""

import time
from argparse import ArgumentParser, Namespace

import msgspec

from ferrule.app import Project
from ferrule.cli.output import print_json, print_outcome, print_rows, print_text, warn
from ferrule.contracts.messages import Json
from ferrule.contracts.text import count
from ferrule.journal import SessionSummary, read_journal, transcript


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list this workspace's sessions, newest first")
    search = actions.add_parser("search", help="find the sessions that hold all of some words")
    search.add_argument("words", metavar="WORDS", nargs="+")
    rename = actions.add_parser("rename", help="give a session a name")
    rename.add_argument("id", metavar="ID")
    rename.add_argument("name", metavar="NAME", nargs="+")
    for name, text in (
        ("show", "print a conversation"),
        ("export", "print a conversation with its tool results"),
        ("delete", "delete a session and all that it owns"),
    ):
        action = actions.add_parser(name, help=text)
        action.add_argument("id", metavar="ID")
        if name == "export":
            action.add_argument("--format", choices=("markdown", "jsonl"), default="markdown")


def run(args: Namespace, project: Project) -> int:
    store = project.sessions
    if args.action in (None, "list"):
        rows, columns = map(_row, store.summaries()), ("id", "updated", "source", "title")
        print_rows(list(rows), columns, as_json=args.json, empty="No sessions yet.")
        return 0
    if args.action == "search":
        found = [_row(it) | {"match": line} for it, line in store.search(" ".join(args.words))]
        print_rows(found, ("id", "title", "match"), as_json=args.json, empty="No session matches.")
        return 0
    if args.action == "rename":
        title = store.rename(args.id, " ".join(args.name), project.redactor, project.warn)
        print_outcome(f"The session is now called {title}.", as_json=args.json, title=title)
        return 0
    if args.action == "delete":
        deleted = project.delete_session(args.id)
        print_outcome(f"Deleted {deleted}.", as_json=args.json, deleted=deleted)
        return 0
    events, lines, damaged = read_journal(store.journal(args.id))
    if damaged:
        warn(f"Left out {count(len(damaged), 'damaged record')}.")
    if args.json:
        print_json(events)
    elif args.action == "export" and args.format == "jsonl":
        print(b"\n".join(lines).decode())
    else:
        print_text(transcript(events, results=args.action == "export"))
    return 0


def _row(summary: SessionSummary) -> Json:
    updated = time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(summary.updated))
    return msgspec.structs.asdict(summary) | {"updated": updated}
