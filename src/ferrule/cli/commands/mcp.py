"""`ferrule mcp`: look at, approve, try and serve MCP servers, with no model."""

import asyncio
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from ferrule.app import Host, Project
from ferrule.app.features import mcp_sources
from ferrule.catalog.types.descriptor import RequestedGrants, parse_request
from ferrule.cli.keys import answer_keys
from ferrule.cli.login import open_login_page
from ferrule.cli.output import choose, confirm, print_blocks, print_json, print_text, warn
from ferrule.cli.reach import add_reach_flags, reach_from
from ferrule.config.document import parse_json
from ferrule.contracts.errors import Denied, FerruleError, NotFound
from ferrule.contracts.events import Contacted, Event, Level, Notice, Question
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import count, printable
from ferrule.features.mcp import report
from ferrule.features.mcp.context import ServerContext
from ferrule.features.mcp.server import McpServer
from ferrule.features.mcp.server_set import ServerSet
from ferrule.features.mcp.slash import log_in, revoke
from ferrule.features.mcp.tools import server_tools


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")

    def action(name: str, text: str) -> ArgumentParser:
        sub = actions.add_parser(name, help=text)
        sub.add_argument("name", metavar="NAME", nargs="?" if name == "list" else None)
        return sub

    action("list", "connect to the servers, and show their state, tools and what is held")
    approve = action("approve", "show a server's new or changed tools, and approve them")
    approve.add_argument("--yes", "-y", action="store_true", help="approve without asking")
    add_reach_flags(approve)
    action("revoke", "forget a server's approval and login")
    action("login", "log in to a remote server, in the browser")
    call = action("call", "call an approved tool")
    call.add_argument("tool", metavar="TOOL")
    call.add_argument("arguments", metavar="JSON", nargs="?", default="{}", help="- reads stdin")
    action("logs", "show what a server has written outside the protocol")
    serve = actions.add_parser("serve", help="offer this project's tools and skills over stdio")
    serve.add_argument("--code", action="store_true", help="also offer run_code, for bulk work")
    serve.add_argument(
        "--list", choices=("all", "search"), help="list every tool, or a search (default: by size)"
    )


class _Terminal:
    """Keeps notices until the end, so that none repeats what the command itself says."""

    def __init__(self, args: Namespace) -> None:
        self.notices: list[str] = []
        self.contacts: list[Event] = []
        self._approving = args.action in ("approve", "login")
        self._yes = getattr(args, "yes", False)

    def emit(self, event: Event) -> None:
        self.contacts += [event] if isinstance(event, Contacted) else []
        if isinstance(event, Notice):
            self.notify(event.text)

    def notify(self, text: str, level: Level = "warning") -> None:
        self.notices.append(text)

    async def ask(self, question: Question) -> Answer | None:
        """About a host, a call that needs a yes, and keys before an approval."""
        if question.kind == "permission" and sys.stdin.isatty():
            return Answer("", choose(question))
        if not self._approving:
            return None
        if question.kind == "key" and not self._yes:
            return answer_keys(question)
        if question.kind == "approval":
            print(printable(question.text), file=sys.stderr)
            return Answer("", "y" if confirm(question.title, (), yes=self._yes) else "n")
        return None


async def run(args: Namespace, project: Project) -> int:
    if args.action == "serve":
        from ferrule.gateway.stdio import serve

        return await serve(project, args.list, code=args.code)
    terminal, state = _Terminal(args), project.config.places.state
    services = (project.trust, project.spawner, project.redactor)
    opener = open_login_page if args.action == "login" else None
    server_set = ServerSet(
        ServerContext(terminal, project.config, *services, opener), *mcp_sources(project)
    )
    try:
        server_set.read_files()
        if args.action in (None, "list"):
            return await _list(server_set, getattr(args, "name", None), args.json)
        server = server_set.named(args.name)
        if args.action == "call":
            return await _call(
                server, server_set.plain_names().get(server.name, ""), terminal, args, project
            )
        if args.action == "approve":
            return await _approve(server, args)
        if args.action == "login":
            text = await log_in(server)
        elif args.action == "revoke":
            text = await revoke(server, state)
        else:
            text = report.log_text(state, server)
        _say(args, server, text)
        return 0
    except Denied as denial:
        raise FerruleError(f"{denial} Run `{denial.fix}`.") from None
    finally:
        shown = [text for server in server_set.servers.values() for text in server.concerns()]
        await server_set.close()
        for text in dict.fromkeys(terminal.notices):
            if text not in shown:
                warn(text)


async def _list(server_set: ServerSet, name: str | None, as_json: bool) -> int:
    async def probe(server: McpServer) -> None:
        with suppress(FerruleError):  # Its state says so.
            await server.sync()

    servers = [server_set.named(name)] if name else list(server_set.servers.values())
    await asyncio.gather(*map(probe, servers))
    if as_json:
        print_json([report.row(server) for server in servers])
    elif servers:
        print_blocks(report.details(servers[0]) if name else report.overview(servers))
    else:
        print_text(server_set.none_text())
    return 0


async def _approve(server: McpServer, args: Namespace) -> int:
    wanted = parse_request(reach_from(args), RequestedGrants)
    if wanted.is_about_reach:
        server.reach.apply(wanted)  # Before it starts, so that it never runs with more.
    await server.sync()
    text = "" if wanted.is_about_reach else "Nothing waits for approval. "
    if question := server.question():
        shown = server.held
        if (choice := _approval(question, args)) == "n":
            _say(args, server, f"MCP server {server.name} stays as it was.")
            return 1
        if choice == "c":
            server.reach.change(server.reach.proposal)
        server.approve(shown)
        text = "Approved. "
    text += f"{server.name} has {count(len(server.usable.tools), 'usable tool')}."
    _say(args, server, f"{text} {server.reach.in_words()}".strip())
    for concern in server.concerns():
        warn(concern)
    return 0


def _approval(question: Question, args: Namespace) -> str:
    if sys.stdin.isatty() and not args.yes and len(question.choices) > 2:
        return choose(question)
    blocks = () if args.json and args.yes else question.blocks
    return "y" if confirm(question.title, blocks, yes=args.yes) else "n"


async def _call(
    server: McpServer, plain_name: str, terminal: _Terminal, args: Namespace, project: Project
) -> int:
    arguments = parse_json(sys.stdin.read() if args.arguments == "-" else args.arguments, "JSON")
    if server.approved is None and server.trusted and not server.awaits_variable:
        raise Denied(f"MCP server {server.name} is not approved.", server.approve_command)
    await server.sync()
    names = (args.tool, f"mcp:{server.name}:{args.tool}")
    tools = server_tools(server, terminal, plain_name)
    tool = next((it for it in tools if it.name in names or it.label in names), None)
    if tool is None:
        raise NotFound(
            f"MCP server {server.name} has no allowed tool {args.tool!r}. "
            f"See `ferrule mcp list {server.name}`."
        )
    async with Host() as host:
        session = host.open_for_calls(project, terminal)
        output = await session.call_tool(tool, arguments, "command_line", whole=True)
        for event in tuple(terminal.contacts):
            session.context.emit(event)
    if output.denied:
        raise FerruleError(output.denied[0].explain())
    if args.json:
        print_json({"text": output.text, "is_error": output.is_error, "images": output.images})
    else:
        print_text(output.text)
        if output.images:
            warn(f"{count(len(output.images), 'image')} left out. --json includes images.")
    return int(output.is_error)


def _say(args: Namespace, server: McpServer, text: str) -> None:
    if args.json:
        print_json(report.row(server) | {"text": text})
    else:
        print_text(text)
