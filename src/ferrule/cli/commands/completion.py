"""`ferrule completion`: a script that completes commands and flags in a shell."""

from argparse import ArgumentParser, Namespace

import shtab

from ferrule.app import Project
from ferrule.cli.parser import COMMANDS, command_parser, top_parser


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: Namespace, project: Project) -> int:
    whole = top_parser(with_words=False)
    commands = whole.add_subparsers(dest="command")
    for name, text in COMMANDS.items():
        commands.add_parser(name, help=text, parents=[command_parser(name)[1]], add_help=False)
    print(shtab.complete(whole, args.shell))
    return 0
