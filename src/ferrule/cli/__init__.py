"""The `ferrule` command: reads its arguments and starts one front end."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn


def main() -> NoReturn:
    # Start-up makes no garbage worth a collector's pass. `dispatch` turns it back on.
    gc.disable()
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # Closed, as by `2>&-`.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115, PTH123
    try:
        from ferrule.cli.dispatch import dispatch

        status = dispatch(sys.argv[1:])
        sys.stdout.flush()
        sys.stderr.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    except OSError as error:
        status = 2
        with suppress(OSError):
            print(f"error: The output cannot be written: {error.strerror}.", file=sys.stderr)
    # Everything is closed by now, and tearing down the interpreter takes longer than a step.
    os._exit(status)
