"""Which stored keys servers need, and the question that asks the user for missing ones."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from ferrule.config.key_store import KeyStore
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.operations import Answer
from ferrule.mcpclient.entry import ServerEntry, variables

_CHOICES = (Choice("y", "Store"), Choice("n", "Not now"))
_WHERE = "It is stored for you alone, and only approved servers whose entries name it get it."


class KeyRow(Struct, frozen=True):
    """What may be shown of a key. It never holds the value."""

    name: str
    state: Literal["stored", "command", "missing"]
    servers: tuple[str, ...]
    """Those of this project whose entries name it."""
    overridden: bool = False
    """A variable of this name is set, and is used in its place."""

    @property
    def in_words(self) -> str:
        state = "from a command" if self.state == "command" else self.state
        return f"{state}, but the variable wins" if self.overridden else state


def missing_keys(
    entries: Iterable[ServerEntry], env: Mapping[str, str], store: KeyStore
) -> list[str]:
    """The variables that these entries need, and that are neither set nor stored."""
    needed = {name for entry in entries for name in variables(entry).required}
    unset = {name for name in needed - env.keys() if name.isidentifier()}
    return sorted(unset and unset - store.all().keys())


def key_rows(
    servers: Mapping[str, ServerEntry], env: Mapping[str, str], store: KeyStore
) -> list[KeyRow]:
    """Every stored key, and each that one of these servers lacks."""
    stored = store.all()
    reads = {name: variables(entry).names for name, entry in servers.items()}
    enabled = (entry for entry in servers.values() if not entry.disabled)
    return [
        KeyRow(
            name,
            "missing" if name not in stored else "command" if stored[name].command else "stored",
            tuple(server for server in reads if name in reads[server]),
            bool(env.get(name)),
        )
        for name in sorted({*stored, *missing_keys(enabled, env, store)})
    ]


def key_question(title: str, names: Sequence[str], about: Sequence[Block] = ()) -> Question:
    """A form with a field for each key. Front ends mask a field that is `writeOnly`."""
    fields = {name: {"type": "string", "writeOnly": True} for name in names}
    form = {"type": "object", "properties": fields, "required": list(names)}
    return Question("key", title, (*about, TextBlock(_WHERE)), _CHOICES, form, user_only=True)


async def ask_for_keys(
    title: str,
    names: Sequence[str],
    store: KeyStore,
    ask: Callable[[Question], Awaitable[Answer | None]],
    about: Sequence[Block] = (),
) -> list[str]:
    """Stores what the user enters, and returns the names of those keys."""
    answer = await ask(key_question(title, names, about))
    values = (answer.values or {}) if answer and answer.choice == "y" else {}
    given = [name for name in names if str(values.get(name) or "").strip()]
    for name in given:
        store.set(name, value=str(values[name]))
    return given
