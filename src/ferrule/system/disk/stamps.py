"""Tells from a file's status whether it has changed."""

import os
import time


def stamp_of(status: os.stat_result) -> int:
    """A number that changes whenever a file does, or 0 if it is too fresh to have one.

    A second change within one tick of the file system's clock would leave the same time.
    """
    changed = status.st_ctime_ns
    if abs(time.time_ns() - changed) <= clock_tick(changed):
        return 0
    return hash((changed, status.st_ino, status.st_size))


def clock_tick(moment_ns: int) -> int:
    """How far a file's time may lag. Some file systems keep only whole seconds."""
    return 20_000_000 if moment_ns % 1_000_000_000 else 2_000_000_000
