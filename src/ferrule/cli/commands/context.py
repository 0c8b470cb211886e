"""`ferrule context`."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from ferrule.app import Project, inspect
from ferrule.cli.output import print_blocks, print_json, warn
from ferrule.cli.parser import add_resume_flags
from ferrule.core.report import report


def configure(parser: ArgumentParser) -> None:
    add_resume_flags(parser, SUPPRESS)


async def run(args: Namespace, project: Project) -> int:
    async with inspect(project, model=True, resume=args.resume) as session:
        found = report(session.requests)
        for text in session.notices():
            warn(text)
    if args.json:
        print_json(found)
    else:
        print_blocks(found.blocks())
    return 0
