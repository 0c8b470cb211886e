"""What the user gets in place of a traceback."""

from collections.abc import Callable
from pathlib import Path

from ferrule.contracts.text import encodable
from ferrule.system.files import write_atomic


def report_bug(error: BaseException, state: Path, redact: Callable[[str], str]) -> str:
    """Logs an error that nobody expected, and gives the message that points to the log."""
    import traceback

    path = state / "logs" / "last-error.txt"
    said = f"Ferrule hit a bug: {redact(repr(error))}."
    details = redact(encodable("".join(traceback.format_exception(error))))
    try:
        write_atomic(path, details.encode(), private=True)
    except OSError as failure:
        return f"{said} The details could not be saved in {path}: {failure.strerror}."
    return f"{said} The details are in {path}."
