"""Starts what the arguments ask for, and turns a user's mistake into one message."""

import asyncio
import gc
import io
import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Sequence
from types import ModuleType

from ferrule.cli.parser import SETTING_FLAGS, parse
from ferrule.config import Config, load_config
from ferrule.contracts.errors import FerruleError, in_words
from ferrule.contracts.text import printable
from ferrule.system.processes.environment import HIDDEN_STATE

_USEFUL_IN_THE_SANDBOX = ("skills", "tools", "context", "doctor")


def dispatch(argv: Sequence[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    wants_json = False
    try:
        command, args = parse(argv)
        if args.json and args.text is not None and not args.output_format:
            args.output_format = "json"
        wants_json = args.output_format == "json"
        config = load_config(args.workspace, {name: getattr(args, name) for name in SETTING_FLAGS})
        if config.settings.debug:
            from ferrule.app import Project

            print(f"Debug log: {Project(config, print).start_debug_log()}", file=sys.stderr)
        if command:
            return asyncio.run(_run_command(command, args, config))
        wants_json = args.text is not None and config.settings.output_format == "json"
        run = _run_tui if args.text is None else _run_headless
        return run(config, args) if args.worktree is None else _in_worktree(run, config, args)
    except SystemExit as stop:
        return int(stop.code or 0)
    except BrokenPipeError:
        raise
    except (FerruleError, OSError) as error:
        print(f"error: {printable(in_words(error))}", file=sys.stderr)
        if wants_json:
            from ferrule.headless.report import failure_json

            print(failure_json(in_words(error)))
        return 2


def _in_worktree(run: Callable[[Config, Namespace], int], config: Config, args: Namespace) -> int:
    from ferrule.app.worktrees import Worktree

    worktree = Worktree(config, args.worktree)
    try:
        return run(worktree.config, args)
    finally:
        print(printable(worktree.leave()), file=sys.stderr)


def _loaded() -> None:
    gc.freeze()
    gc.enable()


def _run_headless(config: Config, args: Namespace) -> int:
    if config.settings.model and (config.settings.base_url or "https:").startswith("https:"):
        from ferrule.system.web import read_certificates_early

        read_certificates_early(config.env)
    from ferrule.cli.stdin import has_late_input, whole_prompt
    from ferrule.headless import run_headless

    _loaded()
    text, is_left_out = whole_prompt(args.text)
    resume = "latest" if args.resume == "" else args.resume
    late = has_late_input if is_left_out else None
    return asyncio.run(run_headless(config, text, resume, args.fork, late))


def _run_tui(config: Config, args: Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise FerruleError("The terminal UI needs a terminal. For one turn, use -p 'PROMPT'.")
    from ferrule.tui import run_tui

    _loaded()
    return run_tui(config, args.resume, args.fork, args.first_prompt)


async def _run_command(command: ModuleType, args: Namespace, config: Config) -> int:
    from ferrule.app import Project
    from ferrule.cli.output import warn

    _loaded()
    _mind_the_sandbox(command.__name__.rpartition(".")[2], config)
    for text in config.warnings:
        warn(text)
    project = Project(config, warn)
    try:
        status: int | Awaitable[int] = command.run(args, project)
        return status if isinstance(status, int) else await status
    finally:
        await project.aclose()


def _mind_the_sandbox(command: str, config: Config) -> None:
    """In the agent's shell the user's set-up is hidden, and must not pass for an empty one."""
    from ferrule.cli.output import warn

    if config.env.get(HIDDEN_STATE) != str(config.places.state) or command == "completion":
        return
    text = (
        "This runs inside Ferrule's sandbox, which hides the user's servers, skills, keys, "
        "approvals and settings."
    )
    if command in _USEFUL_IN_THE_SANDBOX:
        warn(f"{text} Only the workspace's own files count here.")
    else:
        raise FerruleError(
            f"{text} Use the session's own tools, or ask the user to run `ferrule {command}`."
        )
