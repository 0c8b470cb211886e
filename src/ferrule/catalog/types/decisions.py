"""What a change to the catalog leaves to the user, as data, and the answers to it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from ferrule.catalog.types.reports import Option
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Choice, Progress, Question
from ferrule.contracts.operations import Answer
from ferrule.contracts.reach import UNCONFINED, Destination, Reach
from ferrule.contracts.tools import parameters

DecisionKind = Literal[
    "members",
    "repository",
    "consent",
    "clash",
    "hooks",
    "tools",
    "drift",
    "login",
    "missing_keys",
    "stored_keys",
    "more_keys",
    "reach",
    "plugin_reach",
    "host",
]
YES, NO = Answer("", "y"), Answer("", "n")

_IMPLIED = ("repository", "consent", "drift", "stored_keys", "reach")
"""Making the request was a yes to these. Any other that goes unanswered is a no."""


class Decision(Struct, frozen=True):
    """One open question. A front end can show `question` without knowing its kind."""

    kind: DecisionKind
    subject: str
    """The capability's id, or for `repository` its address."""
    question: Question
    options: tuple[Option, ...] = ()
    """For `members`, whose answer has the chosen names in `values["names"]`."""

    @classmethod
    def of(
        cls, kind: DecisionKind, subject: str, title: str, blocks: Sequence[Block] = ()
    ) -> "Decision":
        """A question for a yes or a no."""
        return cls(kind, subject, Question("approval", title, tuple(blocks), user_only=True))

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.subject}"


class Answers(Struct, frozen=True):
    """What the user has decided, and a way to ask them about the rest."""

    given: Mapping[str, Answer] = {}
    """By a decision's key, or by its kind for all of that kind."""
    ask: Callable[[Decision], Awaitable[Answer | None]] | None = None
    """Gives None to leave a decision unanswered, and may raise to refuse the whole request."""
    progress: Callable[[Progress], None] = lambda event: None
    logs_in: bool = False
    """Whether the user can be sent to a server's login page."""

    async def to(self, decision: Decision) -> Answer:
        answer = self.given.get(decision.key) or self.given.get(decision.kind)
        if answer is None and self.ask:
            answer = await self.ask(decision)
        return answer or (YES if decision.kind in _IMPLIED else NO)

    async def require(self, decision: Decision) -> Answer:
        """Ends the request if the answer is no."""
        if (answer := await self.to(decision)).choice == "n":
            raise FerruleError("Nothing was changed.")
        return answer

    def step(self, label: str, *, finished: bool = False) -> None:
        self.progress(Progress("install", label, finished=finished))


CONSENTING = Answers()
"""For a caller that has agreed by making the request, and cannot be asked more."""


def host_question(name: str, to: Destination) -> Question:
    title = f"Let MCP server {name} connect to {to.in_words}?"
    about = (TextBlock("It could send there whatever it can read. The connection is waiting."),)
    choices = (Choice("y", "Yes, once"), Choice("a", "Always"), Choice("n", "No"))
    return Question("permission", title, about, choices, user_only=True)


def reach_question(name: str, shown: Reach, now: str) -> Question:
    """A form for a server's whole reach. `now` says what it has."""
    titles = {"read": "Folders to read", "write": "Folders to write", "hosts": "Hosts"}
    fields = {
        key: {"type": "string", "title": title, "default": ", ".join(getattr(shown, key))}
        for key, title in titles.items()
    }
    how = "Put commas between several. A dot is the workspace, and a host is HOST or HOST:PORT."
    choices = (Choice("y", "Confine it to these"), Choice("u", "Unconfined"), Choice("n", "Cancel"))
    title, about = f"What may MCP server {name} reach?", (TextBlock(now), TextBlock(how))
    return Question("install", title, about, choices, parameters(**fields), user_only=True)


def answered_reach(answer: Answer) -> Reach | None:
    """From an answer to `reach_question`. None if it was cancelled."""
    if answer.choice != "y":
        return UNCONFINED if answer.choice == "u" else None
    texts = (str((answer.values or {}).get(key) or "") for key in ("read", "write", "hosts"))
    read, write, hosts = (tuple(filter(None, map(str.strip, it.split(",")))) for it in texts)
    try:
        return Reach(read, write, hosts)
    except ValueError as error:
        raise FerruleError(f"{error}.") from None
