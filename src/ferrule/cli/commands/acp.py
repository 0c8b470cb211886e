"""`ferrule acp`."""

import sys
from argparse import ArgumentParser, Namespace

from ferrule.app import Project
from ferrule.contracts.errors import FerruleError


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "--model, --gate, --perms and the other settings hold for all its sessions."


async def run(args: Namespace, project: Project) -> int:
    if sys.stdin.isatty():
        raise FerruleError(
            "`ferrule acp` is for an editor to start: give it that as an agent's command. "
            "For the terminal UI, run `ferrule`."
        )
    from ferrule.acp import serve_editor

    await serve_editor(project.config, project.warn)
    return 0
