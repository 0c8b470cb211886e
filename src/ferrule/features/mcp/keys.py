"""Stored keys in a session: giving them to a server, asking for missing ones, and `/secret`."""

from collections.abc import Mapping, Sequence

from ferrule.config.key_store import KeyStore, check_key_name
from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Choice, Question
from ferrule.features.mcp.context import ServerContext
from ferrule.features.mcp.sources import ServerSource
from ferrule.features.mcp.wording import approval
from ferrule.mcpclient.keys import ask_for_keys, key_rows, missing_keys
from ferrule.mcpclient.review import what_runs

_CHOICES = (Choice("y", "Start it"), Choice("n", "Keep it held"))


class ServerKeys:
    """Hands one server its keys. An approval covers those that its entry names."""

    def __init__(self, source: ServerSource, context: ServerContext) -> None:
        self._source = source
        self._context = context
        self._store = KeyStore(context.config.places, context.user.notify)
        self._agreed: set[str] = set()
        """Those that the user lets it have before its approval, so that it can list its tools."""

    def missing(self) -> list[str]:
        return missing_keys([self._source.entry], self._context.config.env, self._store)

    async def values(self, names: Sequence[str], *, approved: bool) -> Mapping[str, str]:
        context, source = self._context, self._source
        if missing := self.missing():
            title = f"MCP server {source.name} needs {', '.join(missing)}."
            self._agreed.update(
                await ask_for_keys(title, missing, self._store, context.user.ask, self._about())
            )
        stored = self._store.all()
        wanted = [name for name in names if name in stored]
        if not approved and not self._agreed.issuperset(wanted):
            await self._ask_to_give(wanted)
        values = await self._store.values(wanted, context.spawner)
        for value in values.values():
            context.redactor.add(value)
        return values

    def forget_consent(self) -> None:
        self._agreed.clear()

    async def _ask_to_give(self, names: Sequence[str]) -> None:
        server, keys = self._source.name, f"your stored {', '.join(names)}"
        title = f"MCP server {server} is not approved yet. Start it with {keys}?"
        question = Question("approval", title, self._about(), _CHOICES, user_only=True)
        answer = await self._context.user.ask(question)
        if answer is None or answer.choice != "y":
            raise FerruleError(
                f"it is not approved, so it does not get {keys}. Run {approval(server)}."
            )
        self._agreed.update(names)

    def _about(self) -> tuple[Block, ...]:
        source = self._source
        return (TextBlock(f"{source.name} ({source.origin}): {what_runs(source.shown)}"),)


async def run_slash(
    context: ServerContext, sources: Sequence[ServerSource], line: str
) -> list[Block]:
    store = KeyStore(context.config.places, context.user.notify)
    match line.split():
        case [] | ["list"]:
            rows = key_rows({it.name: it.entry for it in sources}, context.config.env, store)
            cells = tuple((it.name, it.in_words, ", ".join(it.servers)) for it in rows)
            none = TextBlock("No key is stored. Store one with /secret set NAME.")
            return [TableBlock(("KEY", "STATE", "SERVERS"), cells) if rows else none]
        case ["set", name]:
            check_key_name(name)
            title = f"Store the key {name}."
            if not await ask_for_keys(title, [name], store, context.user.ask):
                return [TextBlock("Nothing was stored.")]
            store.hide_all(context.redactor.add)
            return [TextBlock(f"Stored {name}. A running server gets it at /mcp restart NAME.")]
        case ["remove", name]:
            store.remove(name)
            return [TextBlock(f"Removed the key {name}.")]
    raise FerruleError(
        "Write /secret, /secret remove NAME or /secret set NAME, which asks for the value."
    )
