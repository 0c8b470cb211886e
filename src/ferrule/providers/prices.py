"""What tokens cost."""

from typing import Annotated

from msgspec import Meta, Struct

from ferrule.contracts.messages import Usage

Dollars = Annotated[float, Meta(ge=0, le=1e6)]


class Rates(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. A cache without a rate of its own costs as input does."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    def cost(self, usage: Usage) -> float:
        read, written = usage.cached_tokens, usage.cache_write_tokens
        millionths = (
            max(usage.input_tokens - read - written, 0) * self.input
            + read * (self.input if self.cache_read is None else self.cache_read)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + max(usage.output_tokens, 0) * self.output
        )
        return round(millionths / 1e6, 10)


class Tariff(Struct, frozen=True, omit_defaults=True):
    """Rates, and the requests that they hold for."""

    rates: Rates
    above: int = -1
    """Only for a prompt of more tokens."""
    since: float = 0
    hours: tuple[int, int] | None = None
    """Only from one second of the UTC day until another."""

    def holds(self, usage: Usage, now: float) -> bool:
        start, end = self.hours or (0, 86_400)
        in_hours = (now - start) % 86_400 < ((end - start) % 86_400 or 86_400)
        return in_hours and now >= self.since and usage.input_tokens > self.above


Price = tuple[Tariff, ...]
"""The last one that holds counts. Empty if the price is unknown."""

FREE: Price = (Tariff(Rates(0, 0)),)


def cost_of(price: Price, usage: Usage, now: float) -> float | None:
    return next((it.rates.cost(usage) for it in reversed(price) if it.holds(usage, now)), None)
