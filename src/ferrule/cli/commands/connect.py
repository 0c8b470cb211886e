"""`ferrule connect`: gives other agents this project's tools, skills and commands."""

import sys
from argparse import ArgumentParser, Namespace

import msgspec

from ferrule.app import Project
from ferrule.app.connections import connections, plan_of
from ferrule.cli.output import confirm, print_rows, print_text, warn
from ferrule.config.other_agents import AGENTS
from ferrule.contracts.errors import FerruleError


def configure(parser: ArgumentParser) -> None:
    configure_shared(parser)
    text = "also move the servers that the agent starts itself behind the gateway"
    parser.add_argument("--take-over", action="store_true", help=text)


def configure_shared(parser: ArgumentParser) -> None:
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=", ".join(AGENTS))
    parser.add_argument("--user", action="store_true", help="for all of your projects")
    parser.add_argument("-y", "--yes", action="store_true", help="write without asking")


def run(args: Namespace, project: Project) -> int:
    return change(args, project, connect=True)


def change(args: Namespace, project: Project, *, connect: bool) -> int:
    if unknown := [it for it in args.agents if it not in AGENTS]:
        raise FerruleError(f"There is no agent {unknown[0]!r}. Choose from: {', '.join(AGENTS)}.")
    if not (args.agents or connect):
        raise FerruleError("Name the agents to disconnect. `ferrule connect` lists them.")
    if args.agents and not _carry_out(args, project, connect=connect):
        print_text("Nothing was changed.")
        return 1
    if args.json or not args.agents:
        rows = msgspec.to_builtins(connections(project))
        print_rows(rows, ("agent", "title", "project", "user"), as_json=args.json)
    return 0


def _carry_out(args: Namespace, project: Project, *, connect: bool) -> bool:
    take_over, say = connect and args.take_over, warn if args.json else print_text
    plan = plan_of(project, args.agents, user=args.user, connect=connect, take_over=take_over)
    if plan.direct and not take_over:
        offer = (
            f"Ferrule can take over the servers that it starts itself: {', '.join(plan.direct)}."
        )
        if args.yes or not sys.stdin.isatty():
            plan.notes.append(f"{offer} Add --take-over for that.")
        elif confirm(f"{offer} Do so?", ()):
            plan = plan_of(project, args.agents, user=args.user, connect=True, take_over=True)
    blocks = plan.blocks(project.redactor)
    if blocks and not confirm(
        "Write this?", () if args.json and args.yes else blocks, yes=args.yes
    ):
        return False
    plan.apply()
    if not args.json:
        titles = ", ".join(AGENTS[it].title for it in dict.fromkeys(args.agents))
        state = "Connected" if connect else "Disconnected"
        say(
            f"{state}: {titles}. "
            + ("It counts from the next start." if blocks else "Nothing had to change.")
        )
    for note in dict.fromkeys(plan.notes):
        say(note)
    return True
