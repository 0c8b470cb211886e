"""When a job is due: `in 10m`, `at 17:30`, `every 1h`, or five cron fields."""

import os
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from msgspec import Struct

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import one_line

SHORTEST_INTERVAL = 60
_LONGEST_DURATION = 3_650 * 86_400
_LONGEST_TEXT = 200
_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
_AMOUNT = r"([0-9]{1,10}(?:\.[0-9]{1,3})?) ?((?:second|sec|minute|min|hour|hr|day)s?|[smhd]) ?"
_FORMS = "Write `in 10m`, `at 17:30`, `every 1h`, or five cron fields such as `0 9 * * 1-5`."


class When(Struct, frozen=True):
    kind: Literal["in", "at", "every", "cron"]
    seconds: float = 0
    cron: str = ""

    @property
    def recurs(self) -> bool:
        return self.kind in ("every", "cron")

    def after(self, moment: float, created: float, zone: str) -> float | None:
        """The first due time later than `moment`, if there is one."""
        if self.kind == "every":
            steps = max((moment - created) // self.seconds, 0) + 1
            return created + steps * self.seconds
        if self.kind == "cron":
            return _next_match(self.cron, moment, zone)
        due = created + self.seconds if self.kind == "in" else _next_match(self.cron, created, zone)
        return due if due is not None and due > moment else None


def _next_match(cron: str, moment: float, zone: str) -> float | None:
    for match in CronSim(cron, datetime.fromtimestamp(moment, ZoneInfo(zone))):
        # In the hour that repeats, a wall-clock time that lies ahead may already have fired.
        if match.timestamp() > moment:
            return match.timestamp()
    return None


def parse_duration(text: str) -> float:
    """Seconds in a text such as `90s` or `1h30m`."""
    clean = text.strip().lower()
    if len(clean) > _LONGEST_TEXT or not re.fullmatch(f"(?:{_AMOUNT})+", clean):
        raise FerruleError(
            f"{one_line(text, 40)!r} is not a duration. Write it like 10m or 1h30m; "
            "the units are s, m, h and d."
        )
    seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_AMOUNT, clean))
    if not 1 <= seconds <= _LONGEST_DURATION:
        raise FerruleError(f"{text.strip()!r} is out of range: a duration is 1s to 3650d.")
    return seconds


def parse_when(text: str) -> When:
    words = text[: _LONGEST_TEXT + 1].lower().split()
    head, rest = (words[0] if words else ""), " ".join(words[1:])
    if len(text) > _LONGEST_TEXT:
        raise FerruleError(f"The time is longer than {_LONGEST_TEXT} characters. {_FORMS}")
    if head == "in":
        return When("in", parse_duration(rest))
    if head == "every":
        if (seconds := parse_duration(rest)) < SHORTEST_INTERVAL:
            raise FerruleError(f"Recurring jobs are at least {SHORTEST_INTERVAL} s apart.")
        return When("every", seconds)
    if head == "at" and (clock := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", rest)):
        return When("at", cron=f"{int(clock[2])} {int(clock[1])} * * *")
    if len(words) != 5:
        raise FerruleError(f"{one_line(text, 40)!r} is not a time. {_FORMS}")
    try:
        CronSim(" ".join(words), datetime(2000, 1, 1))
    except CronSimError as error:
        raise FerruleError(f"{text!r} is not a cron time: {error}. {_FORMS}") from None
    return When("cron", cron=" ".join(words))


def user_zone(env: Mapping[str, str]) -> str:
    import tzlocal

    try:
        name = env.get("TZ", "").lstrip(":")
        if name.startswith("/"):  # As in `TZ=:/etc/localtime`.
            name = os.path.realpath(name).partition("/zoneinfo/")[2] or name
        return str(ZoneInfo(name or tzlocal.get_localzone_name() or "UTC"))
    except (KeyError, ValueError, OSError):
        raise FerruleError(
            "The time zone has no known name. Set one, like TZ=Europe/Berlin."
        ) from None


def check_zone(name: str) -> str:
    try:
        return str(ZoneInfo(name))
    except (KeyError, ValueError, OSError):
        raise FerruleError(f"{one_line(name, 40)!r} is no time zone like Europe/Berlin.") from None


def local_time(moment: float | None, zone: str) -> str | None:
    if moment is None:
        return None
    return datetime.fromtimestamp(moment, ZoneInfo(zone)).isoformat(timespec="seconds")
