"""The `ferrule` command: reads its arguments and starts one front end."""

import gc
import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    # Start-up makes no garbage worth a collector's pass. `dispatch` turns it back on.
    gc.disable()
    try:
        from ferrule.cli.dispatch import dispatch

        status = dispatch(sys.argv[1:])
        sys.stdout.flush()
        sys.stderr.flush()
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 141
    # Everything is closed by now, and tearing down the interpreter takes longer than a step.
    os._exit(status)
