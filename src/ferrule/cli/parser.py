"""The command line's grammar. A subcommand's module is imported only when it is named."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from ferrule import __version__
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.text import encodable

COMMANDS = {
    "sessions": "List, search, show, export or delete stored conversations",
    "context": "Show what the next request holds",
    "doctor": "Check the model, the sandbox and the configuration",
    "rules": "List or revoke remembered permissions",
    "skills": "List, show, search or check skills",
    "tools": "List or search tools",
    "mcp": "Manage MCP servers",
    "providers": "Show each model provider's state",
    "trust": "Review and approve the workspace's hooks, tools and servers",
    "schedule": "Manage scheduled prompts",
    "capability": "Install skills and MCP servers, and assign them to projects",
    "marketplace": "Search marketplaces, and install from them",
    "sync": "Install what the project's lockfile names",
    "serve": "Run the daemon, with the HTTP API and the web UI",
    "acp": "Speak the Agent Client Protocol to an editor",
}

_SHARED: tuple[tuple[tuple[str, ...], dict[str, Any]], ...] = (
    (("-w", "--workspace"), {"metavar": "DIR", "help": "the project folder (default: this one)"}),
    (("-m", "--model"), {"metavar": "PROVIDER/NAME", "help": "the model"}),
    (("--base-url",), {"metavar": "URL", "help": "the model server's address"}),
    (("--gate",), {"metavar": "0-3", "help": "the ceiling on what tools may do (default: 2)"}),
    (("--perms",), {"metavar": "ask|allow|yolo", "help": "what asks first (default: ask)"}),
    (("--allow",), {"metavar": "RULE", "action": "append", "help": "run this without asking"}),
    (("--ask",), {"metavar": "RULE", "action": "append", "help": "always ask before this"}),
    (("--deny",), {"metavar": "RULE", "action": "append", "help": "refuse this, in every mode"}),
    (("--sandbox",), {"metavar": "warn|strict|off", "help": "confinement (default: warn)"}),
    (("--bare",), {"action": "store_true", "help": "only the workspace's skills and servers"}),
    (("--skills",), {"metavar": "PATH", "action": "append", "help": "another folder of skills"}),
    (("--max-steps",), {"metavar": "N", "help": "model requests in a turn (default: 100)"}),
    (("--timeout",), {"metavar": "SECONDS", "help": "the time limit of a turn"}),
    (("--debug",), {"action": "store_true", "help": "write a redacted diagnostic log"}),
    (("--json",), {"action": "store_true", "help": "print listings as JSON"}),
)
SETTING_FLAGS = (
    *("model", "base_url", "gate", "perms", "allow", "ask", "deny", "sandbox", "bare", "skills"),
    *("max_steps", "timeout", "output_format", "debug"),
)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # argparse would otherwise import shutil for each flag, to ask for the terminal's width.
        super().__init__(prog, max_help_position=34, width=100)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"formatter_class": _Formatter, "allow_abbrev": False, **options})

    def error(self, message: str) -> NoReturn:
        if message == "argument -p/--print: expected one argument":
            message = "-p needs the prompt right after it, or - to read the prompt from stdin"
        raise FerruleError(f"{message}. See `{self.prog} --help`.")


def top_parser() -> Parser:
    listing = "\n".join(f"  {name:<13}{text}" for name, text in COMMANDS.items())
    parser = Parser(
        prog="ferrule",
        usage="ferrule [FLAGS] [-p PROMPT | COMMAND ...]",
        description="A terminal agent. With no prompt and no command, it opens its terminal UI.",
        epilog=f"commands:\n{listing}",
    )
    add = parser.add_argument
    add("-p", "--print", dest="text", metavar="PROMPT", help="one turn with no UI; - reads stdin")
    add("--output-format", metavar="text|json|stream-json", help="what -p prints")
    add_resume_flags(parser)
    add("--fork", action="store_true", help="with -c or --resume: go on in a copy")
    for names, options in _SHARED:
        add(*names, **options, default=False if "--json" in names else None)
    add("--list-skills", action="store_true", help="the same as `skills list`")
    add("--version", action="version", version=f"ferrule {__version__}")
    add("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def add_resume_flags(parser: argparse.ArgumentParser, default: object = None) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    latest = {"dest": "resume", "action": "store_const", "const": "latest", "default": default}
    add("-c", "--continue", help="go on with the newest session", **latest)  # type: ignore[arg-type]
    add("--resume", metavar="ID", default=default, help="go on with a stored session")


def add_search_action(actions: "argparse._SubParsersAction[Any]", things: str) -> None:
    def rows(text: str) -> int:
        if not text.isdecimal() or int(text) < 1:
            raise argparse.ArgumentTypeError(f"is {text!r}, but must be a whole number above 0")
        return int(text)

    search = actions.add_parser("search", help=f"rank the {things} for some words")
    search.add_argument("query", metavar="QUERY", nargs="+")
    search.add_argument("--limit", type=rows, default=10, metavar="N", help="rows (default 10)")


def command_parser(name: str) -> tuple[ModuleType, Parser]:
    if name not in COMMANDS:
        import difflib

        close = difflib.get_close_matches(name, COMMANDS, n=1)
        hint = f"Did you mean `ferrule {close[0]}`?" if close else "For a prompt, use -p 'TEXT'."
        raise NotFound(f"There is no command {name!r}. {hint}")
    module = import_module(f"ferrule.cli.commands.{name}")
    parser = Parser(prog=f"ferrule {name}", description=f"{COMMANDS[name]}.")
    module.configure(parser)
    for each in with_subparsers(parser):
        for names, options in _SHARED:
            text = options["help"] if names[-1] in ("--json", "--workspace") else argparse.SUPPRESS
            with suppress(argparse.ArgumentError):
                each.add_argument(*names, **{**options, "help": text}, default=argparse.SUPPRESS)
    return module, parser


def with_subparsers(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for child in action.choices.values():
                yield from with_subparsers(child)


def parse(argv: Sequence[str]) -> tuple[ModuleType | None, argparse.Namespace]:
    """The subcommand, if there is one, and all arguments. Shared flags may stand anywhere."""
    parser = top_parser()
    args = parser.parse_args(argv)
    words = ["skills", "list", *args.words] if args.list_skills else args.words
    for word in argv:
        # A prompt is often the output of a command, so it is mended with a warning.
        if encodable(word) != word and not (args.text and word.endswith(args.text)):
            raise FerruleError(
                f"The argument '{word}' is not UTF-8. Retype it, or rename the file."
            )
    if args.fork and args.resume is None:
        parser.error("--fork copies a stored session, so it needs -c or --resume ID")
    if not words:
        return None, args
    if args.text is not None:
        parser.error(f"unexpected {words[0]!r} after -p: put the whole prompt in quotes")
    if words[0] == "help":
        return parse([*words[1:], "--help"])
    module, subparser = command_parser(words[0])
    return module, subparser.parse_args(words[1:], args)
