"""`ferrule serve`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ferrule.app import Project
from ferrule.cli.output import print_json
from ferrule.config.projects import Registry
from ferrule.contracts.errors import FerruleError
from ferrule.server.address import ListenAddress, last_address

DEFAULT_PORT = 7465


def configure(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--port", type=int, metavar="N", help=f"on 127.0.0.1; 0 picks one (default {DEFAULT_PORT})")
    add("--url", action="store_true", help="print the running daemon's address, with its token")
    parser.epilog = "--model, --gate, --perms and the other settings hold for all its sessions."


async def run(args: Namespace, project: Project) -> int:
    announce = partial(_announce, as_json=args.json)
    if args.url:
        announce(_running(project))
        return 0
    port = DEFAULT_PORT if args.port is None else args.port
    if not 0 <= port <= 65_535:
        raise FerruleError(f"--port is {port}, but must be from 0 to 65535.")
    from ferrule.server.run import serve

    await serve(project, port, announce)
    return 0


def _running(project: Project) -> ListenAddress:
    state = project.config.places.state
    address = last_address(state, project.warn)
    if address is None or not Registry(state, project.warn).daemon_is_running():
        raise FerruleError("No daemon is running. Start one with `ferrule serve`.")
    return address


def _announce(address: ListenAddress, *, as_json: bool) -> None:
    if as_json:
        print_json({"url": address.url, "port": address.port, "token": address.token})
    print("" if as_json else f"{address.url}\n", end="", flush=True)
