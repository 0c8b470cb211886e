"""Plan mode: the agent only reads, and its answer is a plan that the user reviews."""

from collections.abc import Sequence

from ferrule.contracts.agent import Limits
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.events import Choice, Question, Recorded, Status
from ferrule.contracts.extension import CommandOutcome, Extension, SessionContext, SlashCommand
from ferrule.contracts.messages import Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.tools import parameters

_KEY = "plan"
_LIMITS = Limits(
    read_only=True,
    reason="Plan mode is on: read, search and run read-only commands, and change nothing. "
    "Your final answer is the plan: its steps, the files that each changes, and how to check it.",
)
_REVIEW = (
    Choice("y", "Accept, and carry it out"),
    Choice("e", "Edit it"),
    Choice("n", "Keep planning"),
)


class PlanMode(Extension):
    def __init__(self, session: SessionContext, *, at_start: bool) -> None:
        self._session = session
        self._is_on = at_start

    async def start(self) -> None:
        if self._is_on:
            self._show()

    def restore(self) -> None:
        if not self._is_on and (records := self._session.recorded(_KEY)):
            self._is_on = records[-1]["on"]

    def limits(self) -> Limits | None:
        return _LIMITS if self._is_on else None

    def commands(self) -> Sequence[SlashCommand]:
        text = "Only read, and present a plan before any change"
        return (SlashCommand("plan", text, self._command, "[on|off|PROMPT]"),)

    async def before_stop(self, text: str) -> None:
        plan = await self._review(text) if self._is_on and self._session.interactive else ""
        if plan:
            self._turn(on=False)
            self._session.note(Note(f"[The plan that the user accepted:]\n{plan}", _KEY))
            self._session.send(Prompt("Carry out the plan."))

    async def _review(self, plan: str) -> str:
        """The plan as it was accepted, or nothing."""
        blocks = (TextBlock(plan, "markdown"),)
        answer = await self._session.ask(Question("plan", "Go on with this plan?", blocks, _REVIEW))
        if answer is None or answer.choice == "n":
            if answer and answer.text.strip():
                self._session.send(Prompt(f"Change the plan: {answer.text}"))
            return ""
        if answer.choice == "y":
            return plan
        if edited := answer.text or (answer.values or {}).get("plan"):
            return str(edited).strip()
        form = parameters("plan", plan={"type": "string", "default": plan, "format": "markdown"})
        choices = (_REVIEW[0], _REVIEW[2])
        answer = await self._session.ask(Question("plan", "Edit the plan", (), choices, form))
        if answer is None or answer.choice == "n":
            return ""
        return str((answer.values or {}).get("plan", plan)).strip()

    async def _command(self, words: str) -> CommandOutcome:
        self._turn(on=words.lower() != "off" if words else not self._is_on)
        if words.lower() not in ("", "on", "off"):
            return Prompt(words)
        state = "on: nothing is changed until you accept a plan" if self._is_on else "off"
        return (TextBlock(f"Plan mode is {state}."),)

    def _turn(self, *, on: bool) -> None:
        # A rewind keeps the record, since it must never widen rights.
        self._session.emit(Recorded(_KEY, {"on": on}, lasting=True))
        self._is_on = on
        self._show()

    def _show(self) -> None:
        self._session.emit(Status(_KEY, "plan mode" if self._is_on else ""))
