"""Settles the keys of a server that is being installed, before anything starts it."""

from ferrule.catalog.types.decisions import Answers, Decision
from ferrule.catalog.types.reports import MissingKeys
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.key_store import KeyStore
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Question
from ferrule.contracts.operations import Answer
from ferrule.mcpclient import ServerEntry, variables
from ferrule.mcpclient.keys import ask_for_keys, missing_keys
from ferrule.mcpclient.review import what_runs


async def store_missing(
    subject: str, names: list[str], store: KeyStore, answers: Answers
) -> list[str]:
    """Asks for these keys, and returns those that are still missing."""

    async def ask(question: Question) -> Answer:
        return await answers.to(Decision("missing_keys", subject, question))

    title = f"{subject} needs {', '.join(names)}."
    given = await ask_for_keys(title, names, store, ask) if names else []
    return [name for name in names if name not in given]


async def require_keys(
    name: str, server: ServerEntry, config: Config, answers: Answers, warn: Warn
) -> None:
    """Raises `MissingKeys` unless the server has all that it needs to start."""
    store = KeyStore(config.places, warn)
    missing = missing_keys([server], config.env, store)
    if missing := await store_missing(f"MCP server {name}", missing, store, answers):
        raise MissingKeys(name, missing)


async def approve_stored(
    name: str,
    server: ServerEntry,
    before: ServerEntry | None,
    config: Config,
    answers: Answers,
    warn: Warn,
) -> None:
    """Asks before a server gets stored keys that its earlier version, if any, did not name."""
    named = set(variables(server).names) - set(variables(before).names if before else ())
    stored = named and KeyStore(config.places, warn).all()
    if not (keys := ", ".join(sorted(named.intersection(stored)))):
        return
    title = f"Give your stored {keys} to MCP server {name}?"
    about = [TextBlock(f"{name} runs {what_runs(server)}, and gets your stored {keys}.")]
    decision = Decision.of("more_keys" if before else "stored_keys", name, title, about)
    if (await answers.to(decision)).choice != "y":
        raise FerruleError(
            f"{name} would get your stored {keys}, and that is not approved, so nothing was "
            "changed. To approve it, do this on the command line."
        )
