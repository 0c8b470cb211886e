"""Settles what a catalog server may reach, before anything starts it."""

from msgspec.structs import replace

from ferrule.catalog.types.decisions import Answers, Decision
from ferrule.catalog.types.descriptor import Descriptor, RequestedGrants
from ferrule.config import Config
from ferrule.config.places import Places
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.reach import UNCONFINED, Reach
from ferrule.mcpclient import ServerEntry
from ferrule.mcpclient.reach import in_words, portable, proposed, refuse_missing

_CHOICES = (
    Choice("y", "Grant it"),
    Choice("r", "Grant it, with the folders read-only"),
    Choice("n", "Grant none of it"),
)


class ReachRequest:
    """One request's say on one local server. `places` are those of the project that holds it."""

    def __init__(
        self,
        name: str,
        entry: ServerEntry,
        wanted: RequestedGrants,
        config: Config,
        places: Places,
        before: Reach | None,
        earlier: ServerEntry | None,
    ) -> None:
        """`before` and `earlier` are its reach and its entry, if it has a grant already."""
        self._name = name
        # A pasted entry is the user's own word, and a plugin's entry is its author's.
        self._is_plugins = ":" in name
        written = portable(entry.reach or Reach(), places.workspace, places)
        given = portable(wanted.reach or Reach(), config.places.workspace, places)
        refuse_missing(given.without(before or Reach()), places)
        is_own = not self._is_plugins
        adds_written = is_own and isinstance(wanted, Descriptor)
        is_confined = before is not None and not before.unconfined
        self.certain = before
        """What it gets without a further answer."""
        self.proposal = Reach()
        if wanted.unconfined or given.unconfined:
            self.certain = UNCONFINED
        elif wanted.confine and (is_confined or wanted.reach is not None):
            self.certain = given
        elif is_confined and before:
            self.certain = before.plus(given).plus(written if adds_written else Reach())
            if earlier and isinstance(wanted, Descriptor):
                new = proposed(entry, places, config.env).without(self.certain)
                self.proposal = new.without(proposed(earlier, places, config.env))
        elif earlier is None or wanted.is_about_reach:
            opts_out = written.unconfined or (entry.sandbox is False and entry.reach is None)
            if is_own and opts_out and not wanted.is_about_reach:
                self.certain = UNCONFINED
            else:
                self.certain = given.plus(written if is_own else Reach())
                suggested = proposed(entry, places, config.env).plus(written)
                self.proposal = suggested.without(self.certain)

    def in_words(self, gaps: str) -> str:
        more = f" Beyond that, its arguments propose: {self.proposal.grants}."
        return in_words(self.certain, gaps) + (more if self.proposal.grants else "")

    async def settle(self, answers: Answers, gaps: str) -> Reach | None:
        if self.certain is None or self.proposal.is_default:
            return self.certain
        title = f"Let MCP server {self._name} {self.proposal.grants}?"
        about = TextBlock(f"Its entry names these. Without them: {in_words(self.certain, gaps)}")
        choices = tuple(it for it in _CHOICES if it.key != "r" or self.proposal.write)
        question = Question("approval", title, (about,), choices, user_only=True)
        decision = Decision("plugin_reach" if self._is_plugins else "reach", self._name, question)
        choice = (await answers.to(decision)).choice
        if choice == "r":
            read = self.proposal.read + self.proposal.write
            return self.certain.plus(replace(self.proposal, read=read, write=()))
        return self.certain.plus(self.proposal if choice == "y" else Reach())
