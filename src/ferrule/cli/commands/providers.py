"""`ferrule providers`: which models can be used from here."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.cli.output import print_blocks, print_json, print_text
from ferrule.providers import states_table, survey
from ferrule.providers.services import SERVICES


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "provider",
        nargs="?",
        choices=list(SERVICES),
        metavar="PROVIDER",
        help="list all the models of this provider",
    )


async def run(args: Namespace, project: Project) -> int:
    states = await survey(project.config, project.warn, args.provider)
    if args.json:
        print_json(states)
        return 0
    print_blocks([states_table(states)])
    if args.provider and states[0].models:
        print_text("\n" + "\n".join(states[0].models))
    return 0
