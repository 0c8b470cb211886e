"""Errors that are shown as one message, never as a traceback."""


class FerruleError(Exception):
    """Something went wrong that the user can mend. The text names the cause and the fix."""


class NotFound(FerruleError):
    """The named thing does not exist."""


class Conflict(FerruleError):
    """The request clashes with what exists or is running."""


class Refusal(FerruleError):
    """An extension refuses a session, a prompt or a tool call. The text is the reason."""


class ToolError(FerruleError):
    """A tool call failed. The text is the result that the model reads."""


class ModelError(FerruleError):
    """The model gave no usable reply, and retrying did not help."""


class ModelSetupError(ModelError):
    """The model cannot work as configured: a bad address, key or name."""


class ContextOverflow(ModelError):
    """The request is longer than the model's window."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window
