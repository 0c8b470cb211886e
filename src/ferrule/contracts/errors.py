"""Errors that are shown as one message, never as a traceback."""


class FerruleError(Exception):
    """Something went wrong that the user can mend. The text names the cause and the fix."""

    code = ""
    """For programs, where they may want to tell this error from others of its kind."""


class NotFound(FerruleError):
    """The named thing does not exist."""


class Conflict(FerruleError):
    """The request clashes with what exists or is running."""


class Refusal(FerruleError):
    """An extension refuses a session, a prompt or a tool call. The text is the reason."""


class Blocked(Refusal):
    """A refusal that also ends the turn, because only the user can clear it."""


class Denied(Refusal):
    """The policy or the user said no to a tool call."""

    def __init__(self, reason: str, fix: str = "") -> None:
        super().__init__(reason)
        self.fix = fix


class OverBudget(FerruleError):
    """The turn has spent what it may."""


class StorageError(FerruleError):
    """The journal cannot be written."""


class ToolError(FerruleError):
    """A tool call failed. The text is the result that the model reads."""


class ModelError(FerruleError):
    """The model gave no usable reply, and retrying did not help."""


class ModelSetupError(ModelError):
    """The model cannot work as configured: a bad address, key or name."""


class Unavailable(ModelError):
    """The model is out of reach for now, so another one may take over."""


class Declined(ModelError):
    """The provider refuses on grounds of policy. Nothing is tried in its place."""


class ContextOverflow(ModelError):
    """The request is longer than the model's window."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


def in_words(error: Exception) -> str:
    """An error's text. The system's errors lose their number and Python's quoting."""
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)
