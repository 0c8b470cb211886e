"""`ferrule sessions`."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator

import msgspec

from ferrule.app import Project
from ferrule.cli.output import print_json, print_outcome, print_rows, print_text, warn
from ferrule.contracts import events as ev
from ferrule.contracts.messages import ToolResult
from ferrule.contracts.text import count
from ferrule.journal import read_journal


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    actions.add_parser("list", help="list this workspace's sessions, newest first")
    for name, text in (
        ("show", "print a conversation"),
        ("export", "print a conversation with its tool results"),
        ("delete", "delete a session and its saved output"),
    ):
        action = actions.add_parser(name, help=text)
        action.add_argument("id", metavar="ID")
        if name == "export":
            action.add_argument("--format", choices=("markdown", "jsonl"), default="markdown")


def run(args: Namespace, project: Project) -> int:
    store = project.sessions
    if args.action in (None, "list"):
        rows = [
            msgspec.structs.asdict(summary)
            | {"updated": time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(summary.updated))}
            for summary in store.summaries()
        ]
        columns = ("id", "updated", "source", "title")
        print_rows(rows, columns, as_json=args.json, empty="No sessions yet.")
        return 0
    if args.action == "delete":
        deleted = store.delete(args.id)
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
        print_text("\n\n".join(_transcript(events, results=args.action == "export")))
    return 0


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
            case ev.TurnEnded() if event.stopped != "finished":
                yield f"(Stopped: {event.error or event.stopped})"
