"""`ferrule context`."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.cli.output import print_blocks, print_json, warn
from ferrule.cli.parser import add_resume_flags
from ferrule.contracts.events import Notice
from ferrule.core.context import report


def configure(parser: ArgumentParser) -> None:
    add_resume_flags(parser, SUPPRESS)


async def run(args: Namespace, project: Project) -> int:
    async with project.inspect(model=True, resume=args.resume) as session:
        found = report(session)
        for event in session.log.past():
            if isinstance(event, Notice) and event.id > session.log.resumed_after:
                warn(event.text)
    if args.json:
        print_json(found)
    else:
        print_blocks(found.blocks())
    return 0
