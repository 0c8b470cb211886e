"""`ferrule disconnect`: takes back all that `ferrule connect` has done."""

from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.cli.commands.connect import change, configure_shared


def configure(parser: ArgumentParser) -> None:
    configure_shared(parser)


def run(args: Namespace, project: Project) -> int:
    return change(args, project, connect=False)
