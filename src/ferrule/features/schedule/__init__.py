"""Scheduled prompts and the heartbeat."""

from ferrule.features.schedule.extension import Schedules, Surroundings

__all__ = ["Schedules", "Surroundings"]
