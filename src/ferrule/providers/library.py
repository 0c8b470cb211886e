"""Windows and prices from `genai-prices`. It is slow to import, so its answers are cached."""

import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ferrule.contracts.errors import FerruleError
from ferrule.providers.prices import Price, Rates, Tariff
from ferrule.providers.services import Service
from ferrule.system.disk.stored import load_stored, save_stored

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

VERSION = 1

_OPENAI_OUTPUT = 128_000
"""From GPT-5 on, this much of the listed window can hold only output."""
_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
_MAY_BE_LISTED = (
    r"claude|gpt|gemini|grok|deepseek|[sx]tral|command|kimi|moonshot|glm|minimax|muse|sonar|\bo\d"
)


class ListedModel(Struct, frozen=True, omit_defaults=True):
    window: int | None = None
    price: Price = ()


class _Cache(Struct):
    edition: str
    models: dict[str, ListedModel]


def look_up(service: Service, model: str, cache: Path) -> ListedModel:
    """The service's own entry for the model, or else its maker's."""
    if service.runs_models or not (service.hosted or re.search(_MAY_BE_LISTED, model.lower())):
        return ListedModel()
    path, edition, key = cache / "prices.json", _edition(), f"{service.name}/{model}"
    known = _Cache(edition, {})
    with suppress(OSError, FerruleError):
        stored = load_stored(path, _Cache, VERSION, lambda text: None)
        known = stored if stored and stored.edition == edition else known
    if key not in known.models:
        known.models[key] = _ask_library(service, model)
        with suppress(OSError):
            save_stored(path, known, VERSION)
    return known.models[key]


def _edition() -> str:
    """Changes when the library is installed anew. Asking for its version takes too long."""
    spec = find_spec("genai_prices")
    assert spec and spec.origin
    return f"{spec.origin} {Path(spec.origin).stat().st_mtime_ns}"


def _ask_library(service: Service, model: str) -> ListedModel:
    from genai_prices.data_snapshot import get_snapshot

    own = [(model, service.listed_as or service.name)] if service.hosted else []
    # Gateways put a maker or a region first: `anthropic/claude-…`, `us.anthropic.claude-…`.
    bare = re.sub(r"^([a-z]+\.)+(?=claude)", "", model.rpartition("/")[2])
    for name, provider in (*own, (bare, None)):
        with suppress(LookupError):
            _, found = get_snapshot().find_provider_model(name, None, provider, None)
            return ListedModel(_input_window(found), tuple(_tariffs(found)))
    return ListedModel()


def _input_window(model: "ModelInfo") -> int | None:
    window = model.context_window
    if window and window >= 400_000 and re.match(r"(openai/)?gpt-([5-9]|\d\d)", model.id):
        return window - _OPENAI_OUTPUT
    return window


def _tariffs(model: "ModelInfo") -> Iterator[Tariff]:
    from calendar import timegm

    from genai_prices.types import StartDateConstraint, TimeOfDateConstraint

    if not isinstance(model.prices, list):
        yield from _tiers(model.prices)
        return
    for period in model.prices:
        match period.constraint:
            case StartDateConstraint(start_date=day):
                yield from _tiers(period.prices, since=timegm(day.timetuple()))
            case TimeOfDateConstraint(start_time=start, end_time=end):
                yield from _tiers(period.prices, hours=(_utc_second(start), _utc_second(end)))
            case None:
                yield from _tiers(period.prices)


def _tiers(prices: "ModelPrice", **when: Any) -> Iterator[Tariff]:
    amounts = [getattr(prices, name) for name in _RATES]
    if amounts[0] is None and any(vars(prices).values()):
        return  # It is billed by something other than tokens.
    starts = {tier.start for amount in amounts for tier in getattr(amount, "tiers", ())}
    for above in (-1, *sorted(starts)):
        given, written, read, kept = (_rate(amount, above) for amount in amounts)
        yield Tariff(Rates(given or 0, written or 0, read, kept), above, **when)


def _rate(amount: Any, above: int) -> float | None:
    if not hasattr(amount, "tiers"):
        return None if amount is None else float(amount)
    return float([amount.base, *(it.price for it in amount.tiers if it.start <= above)][-1])


def _utc_second(moment: Any) -> int:
    offset = moment.utcoffset().total_seconds() if moment.utcoffset() else 0
    return int(moment.hour * 3_600 + moment.minute * 60 + moment.second - offset) % 86_400
