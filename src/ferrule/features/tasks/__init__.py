"""The session's task list: four tools, `<open_tasks>` and `/todo`."""

from ferrule.features.tasks.extension import Tasks

__all__ = ["Tasks"]
