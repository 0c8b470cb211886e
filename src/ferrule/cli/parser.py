"""The command line's grammar. A subcommand's module is imported only when it is named."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from ferrule import __version__
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.text import encodable


def _from_here(given: str) -> str:
    """A path on the command line starts where the shell is, which may not be the workspace."""
    return given if given.lstrip().startswith(("{", "~")) else str(Path(given).absolute())


COMMANDS = {
    "sessions": "List, search, show, export or delete stored conversations",
    "context": "Show what the next request holds",
    "usage": "Show which skills, servers, tools and models were used",
    "doctor": "Check the model, the sandbox and the configuration",
    "rules": "List or revoke remembered permissions",
    "skills": "List, search, write, check or measure skills",
    "tools": "List or search tools",
    "index": "Let search match meaning as well as words",
    "mcp": "Manage MCP servers",
    "connect": "Give another agent this project's tools, skills and commands",
    "disconnect": "Take back what `connect` has set up",
    "secret": "Store, list or remove the keys that MCP servers need",
    "providers": "Show each model provider's state, or check a model",
    "embedded": "Show or stop the embedded model's server",
    "trust": "Review and approve the workspace's hooks, tools and servers",
    "import": "Adopt other agents' MCP servers, hooks and rules",
    "schedule": "Manage scheduled prompts",
    "capability": "Install skills, plugins and MCP servers, and assign them to projects",
    "marketplace": "Add and search marketplaces, and install from them",
    "sync": "Install what the project's lockfile names",
    "serve": "Run the daemon, with the HTTP API and the web UI",
    "projects": "List, add or remove the projects that the daemon serves",
    "acp": "Speak the Agent Client Protocol to an editor",
    "completion": "Print the completion script for bash, zsh or fish",
}

_PATHS = {"action": "append", "type": _from_here}
_SHARED: tuple[tuple[tuple[str, ...], dict[str, Any]], ...] = (
    (("-w", "--workspace"), {"metavar": "DIR", "help": "the project folder (default: this one)"}),
    (("-m", "--model"), {"metavar": "PROVIDER/NAME", "help": "the model"}),
    (("--base-url",), {"metavar": "URL", "help": "the model server's address"}),
    (("--fallback-model",), {"metavar": "MODEL", "help": "takes over when the model is down"}),
    (("--effort",), {"metavar": "LEVEL", "help": "off, low, medium, high, xhigh or max"}),
    (("--gate",), {"metavar": "0-3", "help": "the ceiling on what tools may do (default: 2)"}),
    (("--perms",), {"metavar": "ask|auto|allow|yolo", "help": "what asks (default: ask)"}),
    (("--allow",), {"metavar": "RULE", "action": "append", "help": "run this without asking"}),
    (("--ask",), {"metavar": "RULE", "action": "append", "help": "always ask before this"}),
    (("--deny",), {"metavar": "RULE", "action": "append", "help": "refuse this, in every mode"}),
    (("--sandbox",), {"metavar": "warn|strict|off", "help": "confinement (default: warn)"}),
    (("--add-dir",), {"metavar": "DIR", **_PATHS, "help": "another folder of the workspace"}),
    (("--bare",), {"action": "store_true", "help": "only the workspace's skills and servers"}),
    (("--skills",), {"metavar": "PATH", "action": "append", "help": "another folder of skills"}),
    (("--mcp-config",), {"metavar": "FILE", **_PATHS, "help": "more MCP servers for this run"}),
    (("--append-system-prompt",), {"metavar": "TEXT", "help": "add to the system prompt"}),
    (("--max-steps",), {"metavar": "N", "help": "model requests in a turn (default: 100)"}),
    (("--max-cost",), {"metavar": "USD", "help": "the most that a turn may spend"}),
    (("--timeout",), {"metavar": "SECONDS", "help": "the time limit of a turn"}),
    (("--debug",), {"action": "store_true", "help": "write a redacted diagnostic log"}),
    (("--json",), {"action": "store_true", "help": "print listings as JSON"}),
)
SETTING_FLAGS = (
    *("model", "base_url", "gate", "perms", "allow", "ask", "deny", "sandbox", "bare", "skills"),
    *("plan", "add_dir", "json_schema", "append_system_prompt", "mcp_config"),
    *("max_steps", "timeout", "output_format", "debug", "fallback_model", "effort", "max_cost"),
)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # argparse would otherwise import shutil for each flag, to ask for the terminal's width.
        super().__init__(prog, max_help_position=34, width=100)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"formatter_class": _Formatter, "allow_abbrev": False, **options})

    def error(self, message: str) -> NoReturn:
        raise FerruleError(f"{message}. See `{self.prog} --help`.")


def top_parser(*, with_words: bool = True) -> Parser:
    listing = "\n".join(f"  {name:<13}{text}" for name, text in COMMANDS.items())
    parser = Parser(
        prog="ferrule",
        usage="ferrule [FLAGS] [PROMPT | -p PROMPT | COMMAND ...]",
        description="A terminal agent. Without -p or a command, it opens its terminal UI.",
        epilog=f"commands:\n{listing}",
    )
    add = parser.add_argument
    one_turn = "one turn with no UI; with no prompt, or -, it reads stdin"
    add("-p", "--print", dest="text", metavar="PROMPT", nargs="?", const="", help=one_turn)
    add("--output-format", metavar="text|json|stream-json", help="what -p prints")
    add("--json-schema", metavar="FILE_OR_JSON", type=_from_here, help="the answer's form")
    add("--plan", action="store_true", default=None, help="only read, and present a plan")
    add_resume_flags(parser, may_choose=True)
    add("--worktree", metavar="NAME", help="work in a git worktree of its own, on its own branch")
    add("--fork", action="store_true", help="with -c or --resume: go on in a copy")
    for names, options in _SHARED:
        add(*names, **options, default=False if "--json" in names else None)
    add("--list-skills", action="store_true", help="the same as `skills list`")
    add("--version", action="version", version=f"ferrule {__version__}")
    if with_words:
        add("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def add_resume_flags(
    parser: argparse.ArgumentParser, default: object = None, *, may_choose: bool = False
) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    latest = {"dest": "resume", "action": "store_const", "const": "latest", "default": default}
    add("-c", "--continue", help="go on with the newest session", **latest)  # type: ignore[arg-type]
    bare: dict[str, Any] = {"nargs": "?", "const": ""} if may_choose else {}
    add("--resume", metavar="ID", default=default, help="go on with a stored session", **bare)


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
        close = _close_command(name)
        hint = f"Did you mean `ferrule {close}`?" if close else "Put a prompt in quotes."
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


def _close_command(word: str) -> str:
    import difflib

    return next(iter(difflib.get_close_matches(word, COMMANDS, n=1)), "")


def _is_prompt(words: Sequence[str]) -> bool:
    """One word that is like a command's name is more likely a slip than a prompt."""
    first, is_alone = words[0], len(words) == 1 or words[1].startswith("-")
    if first in (*COMMANDS, "help"):
        return False
    return " " in first or (is_alone and sys.stdin.isatty() and not _close_command(first))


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
    args.first_prompt = ""
    if args.words and (args.text == "" or (args.text is None and _is_prompt(args.words))):
        prompt, *flags = args.words[args.words[0] == "--" :] or [""]
        setattr(args, "first_prompt" if args.text is None else "text", prompt)
        args = parser.parse_args(flags, args)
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
    if args.text is not None or args.first_prompt:
        parser.error(f"unexpected {words[0]!r} after the prompt: put the whole prompt in quotes")
    if words[0] == "help":
        return parse([*words[1:], "--help"])
    module, subparser = command_parser(words[0])
    return module, subparser.parse_args(words[1:], args)
