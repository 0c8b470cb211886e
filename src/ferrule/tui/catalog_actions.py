"""What the capabilities screen asks of the catalog, with the questions that go with it."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from ferrule.catalog import browse
from ferrule.catalog.descriptor import Assign, Descriptor, parse_descriptor
from ferrule.catalog.reports import InstallCallbacks, Listing
from ferrule.catalog.service import Catalog
from ferrule.catalog.shortform import from_short_form, from_text
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.events import YES_NO, Choice, Progress, Question
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import count
from ferrule.tui.lines import GOOD, MUTED, WARNING

Blocks = Sequence[Block]

_INSTALL = (Choice("y", "Install and enable"), Choice("i", "Install only"), Choice("n", "Cancel"))


class Declined(Exception):
    """The user said no, and nothing was changed."""


class _OtherWay(Exception):
    """The install must start again, with `activate` the other way."""


def state_of(listing: Listing) -> tuple[str, str]:
    """In words, and their style."""
    if not listing.enabled:
        return "disabled", MUTED
    if not listing.assigned:
        return "not assigned", MUTED
    if listing.held:
        return count(len(listing.held), "held change"), WARNING
    if listing.tools and not listing.grants:
        return "no tool granted", WARNING
    return "in use here", GOOD


class CatalogActions:
    def __init__(
        self,
        catalog: Catalog,
        ask: Callable[[Question], Awaitable[Answer]],
        progress: Callable[[Progress], None],
    ) -> None:
        self._catalog = catalog
        self._ask = ask
        self._callbacks = InstallCallbacks(progress=progress, ask=ask)

    async def install_source(self, text: str) -> Blocks:
        workspace = self._catalog.config.places.workspace
        raw = from_text(text) if "\n" in text.strip() else from_short_form(text, workspace)
        return await self._install(parse_descriptor(raw))

    async def install_entry(self, provider: str, entry: str) -> Blocks:
        reading = await browse.read(self._catalog, provider, entry)
        content = TextBlock(reading.content, "markdown")
        return await self._install(parse_descriptor(reading.descriptor), content)

    async def manage(self, listing: Listing) -> Blocks:
        catalog, name = self._catalog, listing.id
        match await self._choose(name, [_details(listing)], _actions(listing)):
            case "a":
                outcome = await catalog.assign(Assign(id=name, activate=True), self._callbacks)
            case "u":
                outcome = catalog.remove(name)
            case "e" | "d":
                outcome = catalog.set_enabled(name, not listing.enabled)
            case "p":

                async def confirm(changes: Blocks) -> None:
                    await self._choose(f"Update {name}?", changes)

                outcome = await catalog.update(name, replace(self._callbacks, confirm=confirm))
            case _:
                await self._choose(f"Uninstall {name}?", [_details(listing)])
                outcome = catalog.remove(name, uninstall=True)
        return outcome.blocks()

    async def _install(self, descriptor: Descriptor, *more: Block) -> Blocks:
        """The question comes from inside the install, so what is shown is what is published."""
        approved: Blocks = ()

        async def confirm(found: Blocks) -> None:
            nonlocal approved
            if found != approved:
                choice = await self._choose("Install this?", [*found, *more], _INSTALL)
                if (choice == "y") != descriptor.activate:
                    approved = found
                    raise _OtherWay

        callbacks = replace(self._callbacks, confirm=confirm)
        descriptor = replace(descriptor, activate=True)
        while True:
            try:
                outcomes = await self._catalog.install(descriptor, callbacks)
            except _OtherWay:
                descriptor = replace(descriptor, activate=not descriptor.activate)
            else:
                return [block for outcome in outcomes for block in outcome.blocks()]

    async def _choose(self, title: str, blocks: Blocks, choices: Sequence[Choice] = YES_NO) -> str:
        answer = await self._ask(Question("install", title, tuple(blocks), tuple(choices)))
        if answer.choice == "n":
            raise Declined
        return answer.choice


def _actions(listing: Listing) -> list[Choice]:
    choices = []
    if not listing.assigned:
        choices.append(Choice("a", "Assign here"))
    elif listing.tools and not listing.grants:
        choices.append(Choice("a", "Grant tools"))
    if listing.assigned:
        choices.append(Choice("u", "Unassign"))
    choices.append(Choice("d", "Disable") if listing.enabled else Choice("e", "Enable"))
    return [*choices, Choice("p", "Update"), Choice("x", "Uninstall"), Choice("n", "Back")]


def _details(listing: Listing) -> Block:
    held = f"{', '.join(listing.held)}. Review them with /mcp approve {listing.id}."
    facts = {
        "About": listing.description,
        "State": state_of(listing)[0],
        "Source": listing.origin,
        "Granted": ", ".join(f"{tool} ({level})" for tool, level in listing.grants.items()),
        "Withheld": ", ".join(tool for tool in listing.tools if tool not in listing.grants),
        "Held": held if listing.held else "",
        "Cost": f"{count(listing.prompt_bytes, 'byte')} of prompt",
        "Projects": ", ".join(listing.projects),
    }
    return TextBlock("\n".join(f"{name + ':':<10}{text}" for name, text in facts.items() if text))
