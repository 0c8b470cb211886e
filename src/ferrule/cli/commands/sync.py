"""`ferrule sync`."""

import sys
from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.catalog.sync import check, shadowed, sync, unset_variables, waiting
from ferrule.cli import installing
from ferrule.cli.output import print_json, print_text


def configure(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("-y", "--yes", action="store_true", help="install without asking")
    add("--check", action="store_true", help="change nothing, and exit 1 on a difference")
    installing.add_hook_flag(parser)


async def run(args: Namespace, project: Project) -> int:
    catalog = project.catalog
    if (unset := unset_variables(catalog)) and (args.check or args.yes or not sys.stdin.isatty()):
        project.warn(
            f"The locked servers need variables that are not set: {', '.join(unset)}. "
            "Export them, or store each with `ferrule secret set NAME`."
        )
    if args.check:
        differences = await check(catalog)
        lines = [f"{name} {difference}." for name, difference in differences.items()]
    else:
        answers = installing.terminal_answers(
            confirms=not (args.json and args.yes), yes=args.yes, hooks=not args.no_hooks
        )
        differences = await sync(catalog, answers)
        lines = [f"Synced {', '.join(differences)}."] if differences else []
        lines += [f"{name} {fault}." for name, fault in (await shadowed(catalog)).items()]
    waits = waiting(catalog)
    lines += [f"{name} is installed, and waits for {what}." for name, what in waits.items()]
    if args.json:
        print_json(
            {"differences": differences, "unset": unset_variables(catalog), "waiting": waits}
        )
    else:
        print_text("\n".join(lines) or "This project matches its lockfile.")
    return int(args.check and bool(differences))
