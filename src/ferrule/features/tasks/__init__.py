"""The session's task list: four tools, `<open_tasks>` and `/todo`."""

from ferrule.features.tasks.extension import Tasks, delete_copy

__all__ = ["Tasks", "delete_copy"]
