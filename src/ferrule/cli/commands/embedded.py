"""`ferrule embedded`: the embedded model's server, which stays for a while after its last use."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.cli.output import print_outcome, print_rows
from ferrule.contracts.text import count
from ferrule.providers.embedded.servers import running


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("status", help="show the server, if it runs")
    actions.add_parser("stop", help="end it now, and free its memory")


def run(args: Namespace, project: Project) -> int:
    servers = list(running(project.config))
    if args.action == "stop":
        for server in servers:
            server.stop()
        text = f"Stopped {count(len(servers), 'server')}." if servers else "None was running."
        print_outcome(text, as_json=args.json, stopped=len(servers))
        return 0
    rows = [
        {
            "pid": server.pid,
            "model": record.file if (record := server.record()) else "(loading)",
            "idle_seconds": record and record.idle,
        }
        for server in servers
    ]
    empty = "No embedded server is running. The next prompt for that model starts one."
    print_rows(rows, ("pid", "model", "idle_seconds"), as_json=args.json, empty=empty)
    return 0
