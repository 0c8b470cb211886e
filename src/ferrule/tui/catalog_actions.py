"""What the capabilities screen asks of the catalog, with the questions that go with it."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from ferrule.app import Project
from ferrule.catalog import browse
from ferrule.catalog.service import Catalog
from ferrule.catalog.shortform import from_short_form, from_text
from ferrule.catalog.types.decisions import YES, Answers, Decision, answered_reach, reach_question
from ferrule.catalog.types.descriptor import Assign, Descriptor, parse_descriptor
from ferrule.catalog.types.layers import Layer
from ferrule.catalog.types.parts import usable
from ferrule.catalog.types.reports import FileEntry, Listing, Option, Outcome
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.events import YES_NO, Choice, Progress, Question
from ferrule.contracts.operations import Answer
from ferrule.contracts.tools import parameters
from ferrule.system.browser import open_browser

Blocks = Sequence[Block]
Choose = Callable[[Sequence[Option]], Awaitable[Sequence[str]]]

_LAYERS: dict[str, Layer] = {"t": "team", "p": "personal", "u": "user"}
_LAYER_CHOICES = (Choice("p", "Me, in this project"), Choice("u", "Me, in all my projects"))


class UserDeclined(Exception):
    """The user said no, and nothing was changed."""


class CatalogActions:
    def __init__(
        self,
        catalog: Catalog,
        ask: Callable[[Question], Awaitable[Answer]],
        progress: Callable[[Progress], None],
        choose: Choose,
    ) -> None:
        self._catalog = catalog
        self._ask = ask
        self._pick = choose
        self._answers = Answers(ask=self._decide, progress=progress, logs_in=True)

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
        match choice := await self._choose(name, listing.blocks(), _actions(listing)):
            case "a":
                outcome = await catalog.assign(Assign(id=name, activate=True), self._answers)
            case "o":
                outcome = await catalog.assign(Assign(id=name, accept_hooks=False))
            case "g":
                server = await self._server(listing, granted=False)
                outcome = await catalog.assign(Assign(id=server), self._answers)
            case "t":
                outcome = await catalog.assign(await self._other_tools(listing), self._answers)
            case "r":
                outcome = await catalog.assign(await self._other_reach(listing), self._answers)
            case "l" | "s":
                outcomes = await (self._other_layer if choice == "l" else self._switch)(listing)
                return [block for it in outcomes for block in it.blocks()]
            case "u":
                outcome = catalog.remove(name)
            case "e" | "d":
                outcome = catalog.set_enabled(name, not listing.enabled)
            case "p":
                outcome = await catalog.update(name, self._answers)
            case _:
                outcome = await self._uninstall(listing)
        return outcome.blocks()

    async def manage_file(self, entry: FileEntry, project: Project) -> Blocks:
        """Only what an import wrote can be removed here."""
        from ferrule.app.imports import removal

        how = "" if entry.import_id else "Edit or delete that file to change it."
        blocks = [TextBlock(it) for it in (entry.description, f"From {entry.origin}.", how) if it]
        choices = [Choice("x", "Remove")] * bool(entry.import_id) + [Choice("n", "Back")]
        await self._choose(entry.id, blocks, choices)
        return [TextBlock(removal(project.importer.remove([entry.import_id])))]

    async def _uninstall(self, listing: Listing) -> Outcome:
        others = [it for it in listing.projects if it != listing.holder]
        choices = [*YES_NO, *[Choice("e", "Yes, from its other projects too")] * bool(others)]
        choice = await self._choose(f"Uninstall {listing.id}?", listing.blocks(), choices)
        return self._catalog.remove(listing.id, uninstall=True, everywhere=choice == "e")

    async def _other_layer(self, listing: Listing) -> list[Outcome]:
        choices = (Choice("t", "The team, in the lockfile"), *_LAYER_CHOICES, Choice("n", "Cancel"))
        layer = _LAYERS[await self._choose(f"Who is {listing.id} for?", (), choices)]
        request = Assign(id=listing.id, layer=layer, activate=True)
        return [await self._catalog.assign(request, self._answers)]

    async def _switch(self, listing: Listing) -> list[Outcome]:
        """Asks which parts are on, and which skills are explicit."""
        name, now = listing.id, listing.switches
        parts = [it for it in listing.parts if it.kind != "server" and not it.problem]
        ids = {it.label: f"{name}:{it.kind}:{it.name}" for it in parts}
        skills = {f"{name}:{it.name}": ids[it.label] for it in usable(parts, "skill")}
        skills = skills | {name: name} if skills or not parts else {}
        on = [it for it in ids if it not in now.off]
        explicit = [it for it in skills if it in now.explicit]
        fields = {
            key: {
                "title": {"on": "Switched on", "explicit": "Explicit"}[key],
                "type": "array",
                "items": {"type": "string", "enum": list(every)},
                "default": chosen,
            }
            for key, every, chosen in (("on", ids, on), ("explicit", skills, explicit))
            if every
        }
        about = (TextBlock("An explicit skill is loaded only by /ID and $ID."),)
        choices = (Choice("y", "Save"), Choice("p", "Save for me alone"), Choice("n", "Cancel"))
        answer = await self._ask(
            Question("install", f"Switches of {name}", about, choices, parameters(**fields))
        )
        if answer.choice == "n":
            raise UserDeclined
        values, outcomes = answer.values or {}, []
        layer = _LAYERS.get(answer.choice)
        wanted_on, wanted_explicit = values.get("on", on), values.get("explicit", explicit)
        for label in (it for it in wanted_on if it not in on):
            outcomes.append(await self._catalog.assign(Assign(id=ids[label], layer=layer)))
        for it in sorted({*explicit} ^ {*wanted_explicit}):
            request = Assign(id=skills[it], explicit=it in wanted_explicit, layer=layer)
            outcomes.append(await self._catalog.assign(request))
        off = [ids[it] for it in on if it not in wanted_on]
        return outcomes + self._catalog.remove_all(off, layer=layer)

    async def _install(self, descriptor: Descriptor, *more: Block, shown: str = "") -> Blocks:
        """`shown` is the answer, if the user has just seen this very content."""
        async with self._catalog.plan(replace(descriptor, activate=True), self._answers) as plan:
            question = plan.decisions[0].question
            *yes, no = question.choices
            ours = (Choice("p", "For me alone"), Choice("u", "For all my projects"))
            choices = question.choices if shown else (*yes, *ours, no)
            choice = shown or await self._choose(question.title, [*question.blocks, *more], choices)
            if choice in _LAYERS:
                hashes = {it.inspection.id: it.inspection.hash for _, it in plan.fetched}
                only = (
                    tuple(plan.chosen.wanted)
                    if plan.chosen.apart and not descriptor.all
                    else descriptor.only
                )
                again = replace(descriptor, layer=_LAYERS[choice], content_hash=hashes, only=only)
                return await self._install(again, shown="y")
            answers = replace(self._answers, given={"consent": Answer("", choice)})
            outcomes = await self._catalog.apply(plan, answers)
        return [block for outcome in outcomes for block in outcome.blocks()]

    async def _decide(self, decision: Decision) -> Answer | None:
        question = decision.question
        if decision.kind == "members":
            return Answer("", "y", values={"names": await self._pick(decision.options)})
        if decision.kind in ("repository", "drift"):  # The question about tools shows the changes.
            return None
        if decision.kind not in ("consent", "login"):
            return await self._ask(question)
        await self._choose(question.title, question.blocks)
        if decision.kind == "login":
            open_browser(question.text)
        return YES

    async def _other_tools(self, listing: Listing) -> Assign:
        """A tool that stays keeps its permission."""
        name = listing.id if listing.grants else await self._server(listing, granted=True)
        before = listing.grants or listing.servers[name]
        offer = await self._catalog.offer(name, self._answers)
        items = {"type": "string", "enum": list(offer.tools)}
        asking = [it for it in before if before[it] == "ask"]
        form = parameters(
            tools={"type": "array", "items": items, "default": list(before)},
            ask={"type": "array", "title": "Ask at each call", "items": items, "default": asking},
        )
        title = f"Which tools of {name} may this project use?"
        choices = (Choice("y", "Grant the chosen tools"), Choice("n", "Cancel"))
        answer = await self._ask(
            Question("install", title, (*offer.held, *offer.details), choices, form)
        )
        if answer.choice == "n":
            raise UserDeclined
        values = answer.values or {}
        usual = {it: level for it, level in before.items() if level != "ask"}
        asking = values.get("ask", asking)
        tools = {
            it: "ask" if it in asking else usual.get(it, "exec") for it in values.get("tools", ())
        }
        return Assign(id=name, allow_tools=tools, digest=offer.digest)

    async def _other_reach(self, listing: Listing) -> Assign:
        name, *others = names = list(listing.reach)
        if others:
            form = parameters("server", server={"type": "string", "enum": names, "default": name})
            picked = await self._ask(Question("install", "Which server?", (), YES_NO, form))
            if picked.choice == "n":
                raise UserDeclined
            name = str((picked.values or {}).get("server", name))
        now = listing.reach[name]
        wanted = answered_reach(await self._ask(reach_question(name, now.granted, now.text)))
        if wanted is None:
            raise UserDeclined
        return Assign(id=name, reach=wanted, confine=True)

    async def _server(self, listing: Listing, *, granted: bool) -> str:
        """One of a plugin's that has granted tools, or one that has none."""
        names = [name for name, tools in listing.servers.items() if bool(tools) == granted]
        form = parameters("server", server={"type": "string", "enum": names, "default": names[0]})
        choices = (Choice("y", "Start it, and list its tools"), Choice("n", "Cancel"))
        answer = await self._ask(
            Question("install", "Which server?", listing.blocks(), choices, form)
        )
        if answer.choice == "n":
            raise UserDeclined
        return str((answer.values or {}).get("server", names[0]))

    async def _choose(self, title: str, blocks: Blocks, choices: Sequence[Choice] = YES_NO) -> str:
        answer = await self._ask(Question("install", title, tuple(blocks), tuple(choices)))
        if answer.choice == "n":
            raise UserDeclined
        return answer.choice


def _actions(listing: Listing) -> list[Choice]:
    choices = []
    if not listing.assigned:
        choices.append(Choice("a", "Assign here"))
    elif listing.tools and not listing.grants:
        choices.append(Choice("a", "Grant tools"))
    elif listing.hooks:
        choices.append(
            Choice("a", "Hooks on") if listing.hooks == "off" else Choice("o", "Hooks off")
        )
    if listing.assigned and listing.enabled and not all(listing.servers.values()):
        choices.append(Choice("g", "Grant a server"))
    if listing.assigned and listing.enabled and (listing.grants or any(listing.servers.values())):
        choices.append(Choice("t", "Change tools"))
    if listing.assigned and listing.enabled and listing.reach:
        choices.append(Choice("r", "Change reach"))
    if listing.assigned:
        choices.append(Choice("u", "Unassign"))
    if listing.assigned and listing.enabled and listing.kind != "mcp":
        choices.append(Choice("s", "Switches"))
    choices.append(Choice("l", "Layer"))
    choices.append(Choice("d", "Disable") if listing.enabled else Choice("e", "Enable"))
    return [*choices, Choice("p", "Update"), Choice("x", "Uninstall"), Choice("n", "Back")]
