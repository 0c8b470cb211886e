"""Scheduled prompts and the heartbeat."""

from ferrule.features.schedule.context import ScheduleContext
from ferrule.features.schedule.extension import Schedules

__all__ = ["ScheduleContext", "Schedules"]
