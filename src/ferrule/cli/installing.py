"""What `capability`, `marketplace` and `sync` share: flags, progress, questions and results."""

import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import get_args

from ferrule.app import Project
from ferrule.catalog.types.decisions import NO, YES, Answers, Decision
from ferrule.catalog.types.descriptor import Permission, parse_descriptor
from ferrule.catalog.types.reports import Outcome
from ferrule.cli.keys import answer_keys
from ferrule.cli.login import open_login_page
from ferrule.cli.output import choose, confirm, print_json, print_text
from ferrule.cli.reach import add_reach_flags, reach_from
from ferrule.config.document import parse_json
from ferrule.contracts.events import Progress, Question
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import printable

_PERMISSIONS = get_args(Permission)


def add_layer_flags(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    for layer, text in (
        ("team", "for the team, in the lockfile"),
        ("personal", "for you in this project, and never locked"),
        ("user", "for you in all your projects"),
    ):
        group.add_argument(f"--{layer}", dest="layer", action="store_const", const=layer, help=text)


def add_grant_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--allow-tools", metavar="NAME[:PERMISSION],…", help="grant only these tools; or JSON")
    add("--tool-permission", choices=_PERMISSIONS, help="grant all present tools")
    add_reach_flags(parser)
    add_layer_flags(parser)


def add_choice_flags(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--all", action="store_true", help="all that a collection holds")
    add("--only", metavar="NAME,…", action="append", help="these members of a collection")


def add_hook_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--no-hooks", action="store_true", help="keep plugins' hooks off")


def choice_from(args: Namespace) -> Json:
    if args.only is None:
        return {"all": True} if args.all else {}
    return {"only": [it.strip() for text in args.only for it in text.split(",") if it.strip()]}


def add_install_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--no-activate", action="store_true", help="neither enable nor assign it")
    parser.add_argument("--id", dest="new_id", metavar="ID", help="its name in the catalog")
    parser.add_argument("--replace", action="store_true", help="replace what has this id here")
    parser.add_argument("-y", "--yes", action="store_true", help="ask nothing, and accept hooks")
    add_choice_flags(parser)
    add_hook_flag(parser)
    add_grant_flags(parser)


def grants_from(args: Namespace) -> Json:
    grants: Json = {"toolPermission": args.tool_permission} if args.tool_permission else {}
    grants |= reach_from(args) | ({"layer": args.layer} if args.layer else {})
    if args.allow_tools is None:
        return grants
    if (text := args.allow_tools.strip()).startswith(("{", "[")):
        return grants | parse_json(f'{{"allowTools": {text}}}', "--allow-tools")
    allowed = {}
    for item in filter(None, map(str.strip, text.split(","))):
        name, _, permission = item.replace("=", ":").rpartition(":")
        known = name and permission in _PERMISSIONS
        allowed[name if known else item] = permission if known else args.tool_permission or "exec"
    return grants | {"allowTools": allowed}


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _line(question: str) -> str:
    print(printable(question), end=" ", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def terminal_answers(*, confirms: bool = False, yes: bool = False, hooks: bool = True) -> Answers:
    """Asks on the terminal. Unless it `confirms`, running the command was consent."""
    attended = sys.stdin.isatty() and sys.stderr.isatty() and not yes

    def progress(event: Progress) -> None:
        if sys.stderr.isatty() and not event.finished:
            say(f"{event.label}…")

    async def ask(decision: Decision) -> Answer | None:
        name, question = decision.subject, decision.question
        match decision.kind:
            case "consent" if confirms:
                return YES if confirm(question.title, question.blocks, yes=yes) else NO
            case "consent":
                say(question.text)
            case "drift":
                say(
                    f"MCP server {name} has changed, and this grant approves that:\n{question.text}"
                )
            case "hooks":
                return _accept_hooks(name, question, yes=yes)
            case "tools" if sys.stdin.isatty() and not yes:
                return _choose_tools(question)
            case kind if kind in _ASKERS:
                return _ASKERS[kind](decision, attended=attended, yes=yes)
            case "login":
                await open_login_page(name, question.text)
                return YES
            case "members" if attended:
                from ferrule.tui.choosing_many import choose_many

                return Answer("", "y", values={"names": await choose_many(decision.options)})
        return None

    return Answers({} if hooks else {"hooks": NO}, ask, progress, logs_in=attended)


def _about_keys(decision: Decision, *, attended: bool, yes: bool) -> Answer | None:
    if decision.kind == "missing_keys":
        return answer_keys(decision.question) if attended else None
    say(decision.question.text)
    if decision.kind == "stored_keys" and not attended:
        return None
    return YES if confirm(decision.question.title, (), yes=yes) else NO


def _accept_reach(decision: Decision, *, attended: bool, yes: bool) -> Answer | None:
    question = decision.question
    if attended:
        return Answer("", choose(question))
    if decision.kind == "host":
        return NO
    if decision.kind == "plugin_reach" and not yes:
        say(f"{question.title} There is no terminal to ask on, so it may not. --yes agrees.")
        return NO
    return YES


def _accept_clash(decision: Decision, *, attended: bool, yes: bool) -> Answer | None:
    return YES if yes or (attended and confirm(decision.question.title, (), yes=False)) else NO


_ASKERS = dict.fromkeys(("missing_keys", "stored_keys", "more_keys"), _about_keys)
_ASKERS |= dict.fromkeys(("reach", "plugin_reach", "host"), _accept_reach)
_ASKERS["clash"] = _accept_clash


def _choose_tools(question: Question) -> Answer:
    say(question.text)
    tools = (question.form or {})["properties"]["tools"]
    every = tools["items"]["enum"]
    sets = dict.fromkeys(("all", "a"), every) | dict.fromkeys(("safe", "y"), tools["default"])
    offered = "all" if tools["default"] == every else "safe, all"
    said = _line(f"{question.title} [{offered}, NAME,NAME, or Enter for none]")
    values = {"tools": sets.get(said.lower()) or said.replace(",", " ").split()}
    return Answer("", "y" if said else "n", values=values)


def _accept_hooks(name: str, question: Question, *, yes: bool) -> Answer:
    say(f"The hooks of {name} run:\n{textwrap.indent(question.text, '  ')}")
    if yes or sys.stdin.isatty():
        return YES if yes or _line(f"{question.title} [y/N]").lower() in ("y", "yes") else NO
    say("There is no terminal to ask on, so they stay off. --yes accepts them.")
    return NO


async def install(project: Project, args: Namespace, raw: Json) -> int:
    """Exits 1 if something that was chosen by name has failed."""
    raw = raw | grants_from(args) | reach_from(args, raw.get("reach"))
    raw |= choice_from(args) | ({"id": args.new_id} if args.new_id else {})
    raw |= {"replace": True} if args.replace else {}
    raw |= {"activate": False} if args.no_activate else {}
    raw |= {"acceptHooks": False} if args.no_hooks else {}
    descriptor = parse_descriptor(raw)
    outcomes = await project.catalog.install(descriptor, terminal_answers(yes=args.yes))
    print_outcomes(outcomes, args)
    return int(not descriptor.all and any(it.failed for it in outcomes))


def at_ref(source: Json, ref: str | None) -> Json:
    if ref and source.get("type") == "local":
        source = {"type": "git", "repository": source.get("path")}
    return source | {"ref": ref} if ref else source


def within(source: Json, subdirectory: str) -> Json:
    if source.get("type") == "local":
        return source | {"path": f"{source.get('path')}/{subdirectory}"}
    return source | {"subdirectory": subdirectory}


def print_outcomes(outcomes: Sequence[Outcome], args: Namespace) -> int:
    if args.json:
        print_json(outcomes[0] if len(outcomes) == 1 else outcomes)
    else:
        print_text("\n".join(outcome.message for outcome in outcomes))
    return 0
