"""`ferrule index`: lets search match meaning as well as words."""

from argparse import ArgumentParser, Namespace

import msgspec

from ferrule.app import Project, inspect
from ferrule.app.indexing import index_all
from ferrule.cli.output import print_outcome, warn
from ferrule.contracts.events import Event, Notice, Progress
from ferrule.headless.progress import ProgressLine


def configure(parser: ArgumentParser) -> None:
    parser.description = "Downloads a model of 24 MB, once, and indexes this project with it."


async def run(args: Namespace, project: Project) -> int:
    line = ProgressLine()

    def show(event: Event) -> None:
        if isinstance(event, Progress):
            line.show(event)
        elif isinstance(event, Notice):
            line.say(event.text)

    async with inspect(project) as session:
        tools = session.tools.known()
        for text in session.notices():
            warn(text)
    done = await index_all(project, tools, show)
    print_outcome(str(done), as_json=args.json, **msgspec.structs.asdict(done))
    return 0
