"""`ferrule sessions`."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator

import msgspec

from ferrule.app import Project
from ferrule.cli.output import print_json, print_outcome, print_rows, print_text, warn
from ferrule.contracts import events as ev
from ferrule.contracts.messages import Json, ToolResult
from ferrule.contracts.text import count
from ferrule.journal import SessionSummary, read_journal


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list this workspace's sessions, newest first")
    search = actions.add_parser("search", help="find the sessions that hold all of some words")
    search.add_argument("words", metavar="WORDS", nargs="+")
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
        print_text(
            "\n\n".join(_transcript(ev.without_rewound(events), results=args.action == "export"))
        )
    return 0


def _row(summary: SessionSummary) -> Json:
    updated = time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(summary.updated))
    return msgspec.structs.asdict(summary) | {"updated": updated}


def _transcript(events: Iterable[ev.Event], *, results: bool) -> Iterator[str]:
    for event in events:
        match event:
            case ev.Prompted(message=message):
                yield f"## {message.source.capitalize()}\n\n{message.text}"
            case ev.Replied(message=message) if message.text.strip():
                yield f"## Assistant\n\n{message.text}"
            case ev.ToolFinished():
                yield f"- {event.tool} {event.title} ({event.state})"
                if results and isinstance(result := event.message.parts[0], ToolResult):
                    yield "\n".join(f"      {line}" for line in result.text.splitlines())
            case ev.Compacted():
                yield "(The conversation was compacted here.)"
            case ev.Rewound():
                yield "(The conversation was rewound to here.)"
            case ev.TurnEnded() if event.stopped != "finished":
                yield f"(Stopped: {event.error or event.stopped})"
