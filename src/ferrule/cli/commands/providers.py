"""`ferrule providers`: which models can be used from here, and whether one really works."""

import platform
import re
from argparse import ArgumentParser, Namespace
from contextlib import aclosing

from ferrule import __version__
from ferrule.app import Project
from ferrule.app.models import Providers, for_model
from ferrule.cli.output import print_blocks, print_json, print_text
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import dollars
from ferrule.providers import states_table, survey
from ferrule.providers.services import SERVICES

_PRIVATE = (
    r"https?://[^\s/)]+|\b(?:org|proj|acct|user|wrkspc)[-_][A-Za-z0-9]{8,}|[\w.+-]+@[\w-]+\.\w+"
)
"""Addresses and accounts, which providers name in their errors."""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "provider",
        nargs="?",
        choices=[*SERVICES, "check"],
        metavar="PROVIDER|check",
        help="list all the models of this provider, or try a model in a short session",
    )
    parser.add_argument("checked", nargs="?", metavar="MODEL", help="default: the one in use")


async def run(args: Namespace, project: Project) -> int:
    if args.provider == "check":
        return await _check(args, project)
    if args.checked:
        raise FerruleError(f"Unexpected {args.checked!r}. To try a model, put `check` before it.")
    states = await survey(project.config, project.warn, args.provider)
    if args.json:
        print_json(states)
        return 0
    print_blocks([states_table(states)])
    if args.provider and states[0].models:
        print_text("\n" + "\n".join(states[0].models))
    return 0


async def _check(args: Namespace, project: Project) -> int:
    """All that it prints is the report, so all of it is redacted."""
    from ferrule.providers.check import CheckStep, Journey

    def hidden(text: str) -> str:
        text = project.redactor(text).replace(str(project.config.places.home), "~")
        return re.sub(_PRIVATE, "[hidden]", text)

    def say(text: str) -> None:
        if not args.json:
            print_text(text)

    config, steps = project.config, []
    if args.checked and config.settings.base_url and not config.settings.model:
        config = config.changed(model=args.checked)
    async with aclosing(Providers()) as providers:
        provider = await providers.get(for_model(config, args.checked), project)
        versions = f"Ferrule {__version__}, Python {platform.python_version()}, {platform.system()}"
        address = " at an address of its own" if config.settings.base_url else ""
        say(
            hidden(
                f"{versions}\n{provider.info.name}{address}, window {provider.info.window_text}\n"
            )
        )
        journey = Journey(provider, config.settings.effort)
        async for step in journey.steps():
            steps.append(CheckStep(step.name, step.verdict, hidden(step.detail)))
            say(f"{step.verdict:9}{step.name:23}{steps[-1].detail}".rstrip())
    usage, notices = journey.usage, [hidden(text) for text in dict.fromkeys(journey.notices)]
    ok = all(step.verdict != "failed" for step in steps)
    cost = "an unknown amount" if usage.cost_usd is None else dollars(usage.cost_usd)
    say("".join(f"\n{text}" for text in notices))
    say(f"It cost {cost}, for {usage.input_tokens:,} tokens in and {usage.output_tokens:,} out.")
    say("This report holds no key, address or file of yours, so it can go into a bug report.")
    if args.json:
        about = {"ok": ok, "model": hidden(provider.info.name), "versions": versions}
        print_json(
            about | {"steps": steps, "notices": notices, "usage": usage, "cost_usd": usage.cost_usd}
        )
    return 0 if ok else 1
