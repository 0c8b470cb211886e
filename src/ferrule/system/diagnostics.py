"""What helps to find a fault: the debug log, and what the user gets in place of a traceback."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

from ferrule.contracts.text import encodable, printable
from ferrule.system.disk.files import make_private, write_atomic

KEPT_LOGS = 10
_LOG_BYTES = 20 << 20
_RECORD_CHARACTERS = 20_000


def report_bug(error: BaseException, state: Path, redact: Callable[[str], str]) -> str:
    """Logs an error that nobody expected, and gives the message that points to the log."""
    import traceback

    path = state / "logs" / "last-error.txt"
    said = f"Ferrule hit a bug: {redact(repr(error))}."
    details = redact(encodable("".join(traceback.format_exception(error))))
    logging.getLogger(__name__).debug("%s", details)
    try:
        write_atomic(path, details.encode(), private=True)
    except OSError as failure:
        return f"{said} The details could not be saved in {path}: {failure.strerror}."
    return f"{said} The details are in {path}."


class _DebugLog(logging.Handler):
    def __init__(self, path: Path, redact: Callable[[str], str]) -> None:
        super().__init__()
        self.path = path
        self._redact = redact
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        text = self._redact(encodable(self.format(record)))
        if len(text) > _RECORD_CHARACTERS:
            half = _RECORD_CHARACTERS // 2
            text = f"{text[:half]} […] {text[-half:]}"
        try:
            if os.fstat(self._file).st_size > _LOG_BYTES:
                os.ftruncate(self._file, 0)
                text = f"(The log reached its limit, and starts over.)\n{text}"
            os.write(self._file, f"{printable(text)}\n".encode())
        except OSError:
            self.handleError(record)


def start_debug_log(state: Path, redact: Callable[[str], str]) -> Path:
    """Sends what the `ferrule` loggers say to one file for the rest of the process."""
    logger = logging.getLogger("ferrule")
    for handler in logger.handlers:
        if isinstance(handler, _DebugLog):
            return handler.path
    folder = make_private(state / "logs")
    for old in sorted(folder.glob("debug-*.log"), reverse=True)[KEPT_LOGS - 1 :]:
        old.unlink(missing_ok=True)
    log = _DebugLog(folder / f"debug-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log", redact)
    logger.addHandler(log)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False  # Other handlers would not redact.
    return log.path
