"""What the host lends to a session's schedule."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from ferrule.config import Config
from ferrule.config.trust import Trust

if TYPE_CHECKING:
    from ferrule.features.schedule.runner import Perform


class ScheduleContext(Struct, frozen=True):
    config: Callable[[], Config]
    """The session's present model and rights, which new jobs inherit."""
    trust: Trust
    clock: Callable[[], float]
    run_fresh: "Perform"
    """Runs a job in a session of its own."""
    is_open: Callable[[str], bool]
    """Whether any process has this session open."""
