"""Adds up the runs of `skills eval`, and says how sure the difference is."""

import math
from collections.abc import Sequence

from msgspec import Struct, field

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.text import one_line
from ferrule.features.skills.evals import Triggered

_Z = 1.96


class Run(Struct, frozen=True):
    with_skill: bool
    passed: bool
    tokens: int
    seconds: float
    answer: str
    why: str = ""
    """Why it failed."""


class Side(Struct, frozen=True):
    passed: int
    runs: int
    interval: tuple[float, float]
    """Wilson's 95% interval for the share that passes."""
    tokens: int
    seconds: float

    @classmethod
    def of(cls, runs: Sequence[Run], *, with_skill: bool) -> "Side":
        own = [it for it in runs if it.with_skill == with_skill]
        passed, size = sum(it.passed for it in own), len(own)
        spread = _Z * math.sqrt(passed * (size - passed) / max(size, 1) + _Z**2 / 4)
        low, high = ((passed + _Z**2 / 2 + it) / (size + _Z**2) for it in (-spread, spread))
        tokens, seconds = sum(it.tokens for it in own), sum(it.seconds for it in own)
        return cls(passed, size, (round(abs(low), 3), round(high, 3)), tokens, round(seconds, 2))

    @property
    def share(self) -> float:
        return self.passed / max(self.runs, 1)


class CaseReport(Struct, frozen=True, kw_only=True):
    id: int | str
    prompt: str
    judged_by: str
    with_skill: Side = field(name="with")
    without: Side
    runs: Sequence[Run]


class Report(Struct, frozen=True, kw_only=True):
    id: str
    model: str
    with_skill: Side = field(name="with")
    without: Side
    interval: tuple[float, float]
    """Newcombe's 95% interval for what the skill adds to the share that passes."""
    cases: Sequence[CaseReport]
    triggers: Sequence[Triggered]

    def blocks(self) -> list[Block]:
        return [*(self._of_cases() if self.cases else ()), *self._of_triggers()]

    def _of_cases(self) -> list[Block]:
        def passes(side: Side) -> str:
            return f"{side.passed}/{side.runs}"

        cases = tuple(
            (
                str(it.id),
                passes(it.with_skill),
                passes(it.without),
                it.judged_by,
                one_line(it.prompt),
            )
            for it in self.cases
        )
        sides = tuple(
            (
                name,
                passes(it),
                "{:.0%} to {:.0%}".format(*it.interval),
                f"{it.tokens // it.runs:,}",
                f"{it.seconds / it.runs:.1f}",
            )
            for name, it in (("with", self.with_skill), ("without", self.without))
        )
        low, high = self.interval
        verdict = "It helps" if low > 0 else "It harms" if high < 0 else "These runs cannot tell"
        change = 100 * (self.with_skill.share - self.without.share)
        lines = [
            f"{verdict}: {change:+.0f} points on {self.model} "
            f"(95% interval {100 * low:+.0f} to {100 * high:+.0f})."
        ]
        for case in self.cases:
            if failed := next((it for it in case.runs if it.with_skill and not it.passed), None):
                lines.append(f"Eval {case.id} failed with the skill: {one_line(failed.why, 200)}")
        return [
            TableBlock(("eval", "with", "without", "judged by", "prompt"), cases),
            TableBlock(("side", "passed", "95% interval", "tokens a run", "seconds a run"), sides),
            TextBlock("\n".join(lines)),
        ]

    def _of_triggers(self) -> list[Block]:
        right = sum(it.passed for it in self.triggers)
        lines = [f"Triggers: {right} of {len(self.triggers)} are right."]
        for it in (it for it in self.triggers if not it.passed):
            does = (
                f"loads {it.loaded}" if it.loaded else "only names it" if it.named else "misses it"
            )
            lines.append(
                f"  {one_line(it.query)!r} {does}" + ", and should not" * (not it.should_trigger)
            )
        return [TextBlock("\n".join(lines))] if self.triggers else []


def report(
    skill_id: str, model: str, cases: Sequence[CaseReport], triggers: Sequence[Triggered]
) -> Report:
    runs = [run for case in cases for run in case.runs]
    one, other = (Side.of(runs, with_skill=it) for it in (True, False))
    change = one.share - other.share
    low = change - math.hypot(one.share - one.interval[0], other.interval[1] - other.share)
    high = change + math.hypot(one.interval[1] - one.share, other.share - other.interval[0])
    return Report(
        id=skill_id,
        model=model,
        with_skill=one,
        without=other,
        interval=(round(low, 3), round(high, 3)),
        cases=cases,
        triggers=triggers,
    )
