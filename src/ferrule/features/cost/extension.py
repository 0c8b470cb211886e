"""`/cost` and `--max-cost`."""

from collections.abc import Sequence

from ferrule.contracts.advice import Fix
from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import OverBudget, Refusal
from ferrule.contracts.events import Spent
from ferrule.contracts.extension import Extension, SessionContext, SlashCommand
from ferrule.contracts.messages import Usage
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import dollars

_COLUMNS = ("Model", "Input", "Cache reads", "Cache writes", "Output", "Cost")


class Cost(Extension):
    def __init__(self, session: SessionContext, limit: float | None, parent: "Cost | None") -> None:
        self._session = session
        self._limit = limit
        self._main: Cost = parent._main if parent else self
        self._turn = 0
        self._starts: dict[SessionContext, int] = {}
        """The agents at work in this turn, and where the turn begins in each one's spending."""

    def commands(self) -> Sequence[SlashCommand]:
        return (SlashCommand("cost", "Show the tokens and money spent, by model", self._show),)

    async def on_input(self, prompt: Prompt) -> None:
        self._require_price()

    async def before_step(self) -> None:
        self._require_price()
        if self._limit is not None and (spent := self._main._in_turn(self._session)) >= self._limit:
            raise OverBudget(
                f"Stopped after spending {dollars(spent)}, with a limit of {dollars(self._limit)}. "
                f"Raise {Fix('setting', 'max_cost')}, or {Fix('go_on')}."
            )

    def _require_price(self) -> None:
        model = self._session.model
        if self._limit is not None and model.price_unknown:
            raise Refusal(
                f"{Fix('setting', 'max_cost')} cannot hold, because the price of "
                f"{model.name} is unknown. Give it "
                'in model_profiles.json, as "price": {"input": 3, "output": 15} in dollars for '
                "a million tokens."
            )

    def _in_turn(self, asking: SessionContext) -> float:
        """A subagent's spending is read from its own session, since its reports come late."""
        if self._turn != self._session.turns:
            self._turn, self._starts = self._session.turns, {}
        self._starts.setdefault(asking, len(asking.spent))
        return sum(
            spent.usage.cost_usd or 0
            for agent, start in self._starts.items()
            for spent in agent.spent[start:]
            if not spent.by_subagent
        )

    async def _show(self, _: str) -> Sequence[Block]:
        sums: dict[str, Usage] = {}
        for spent in self._session.spent:
            sums[_label(spent)] = sums.get(_label(spent), Usage()) + spent.usage
        if not sums:
            return [TextBlock("Nothing is spent yet.")]
        rows = [_row(label, usage) for label, usage in sums.items()]
        total = sum(sums.values(), Usage())
        if len(rows) > 1:
            rows.append(_row("Total", total))
        blocks: list[Block] = [TableBlock(_COLUMNS, tuple(rows))]
        if total.cost_usd is None:
            known = sum(spent.usage.cost_usd or 0 for spent in self._session.spent)
            lead = f"What has a price cost {dollars(known)}. " if known else ""
            blocks.append(TextBlock(f"{lead}A price can be given in model_profiles.json."))
        return blocks


def _label(spent: Spent) -> str:
    return (spent.model or "not recorded") + (" (subagents)" if spent.by_subagent else "")


def _row(label: str, usage: Usage) -> tuple[str, ...]:
    counts = (
        usage.input_tokens,
        usage.cached_tokens,
        usage.cache_write_tokens,
        usage.output_tokens,
    )
    cost = "unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    return (label, *(f"{count:,}" for count in counts), cost)
