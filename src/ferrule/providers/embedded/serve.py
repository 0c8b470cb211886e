"""Serves one GGUF file on a free loopback port: `serve FOLDER FILE WINDOW IDLE_SECONDS PREFIXES`.

It leaves its parent at once, so that all of a user's processes can share it. `servers.py`
describes the folder.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from ferrule.providers.embedded.servers import LOCK, LOG, RECORD
from ferrule.system.disk.files import try_lock, write_atomic

CACHE_MIB = 2_048
"""For prompts that take turns. llama.cpp's default is 8 GiB."""

_DETACHED = "--detached"
_POLL_SECONDS = 0.5
_BUSY_SHARE = 0.1


def start(file: str, window: int, key: str, prefixes: str) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = file
    params.n_ctx = window
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.cache_ram_mib = CACHE_MIB
    params.slot_save_path = f"{prefixes}/"
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = 1
    # Progress and interrupts are handled between batches, and a CPU needs long for a big one.
    params.n_batch = params.n_ubatch = 128
    # An edit mostly copies its input, so the next tokens are guessed from there.
    kinds = xllamacpp.common_speculative_type
    params.speculative.types = [kinds.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n = 4
    params.speculative.ngram_simple.size_m = 7
    if hasattr(os, "sched_getaffinity") and (allowed := len(os.sched_getaffinity(0))) <= 4:
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = allowed
    return xllamacpp.Server(params)


def wait_until_idle(record: Path, seconds: float) -> None:
    """Work shows as processor time, so no client has to say that it is done, or still there."""
    idle, used, touched = 0.0, time.process_time(), record.stat().st_mtime_ns
    while idle < seconds:
        time.sleep(_POLL_SECONDS)
        before, used = used, time.process_time()
        earlier, touched = touched, record.stat().st_mtime_ns
        is_busy = used - before > _POLL_SECONDS * _BUSY_SHARE or touched != earlier
        idle = 0 if is_busy else idle + _POLL_SECONDS


def detach(folder: Path) -> None:
    """Hands the lock to a fresh process. Metal cannot start in one that has only forked."""
    os.umask(0o077)
    if (lock := try_lock(folder / LOCK, create=True)) is None:
        return
    for old in folder.iterdir():
        if old.name != LOCK:
            old.unlink()
    argv = [sys.executable, *sys.orig_argv[1:], _DETACHED]
    with (folder / LOG).open("ab") as log:
        server = subprocess.Popen(
            argv, stdout=log, stderr=log, pass_fds=[lock], start_new_session=True
        )
    (folder / LOCK).write_text(str(server.pid))


def serve(name: str, file: str, window: str, idle: str, prefixes: str) -> None:
    folder = Path(name)
    key = os.urandom(24).hex()
    server = start(file, int(window), key, prefixes)
    record = {"url": server.listening_address, "key": key, "file": file, "idle": float(idle)}
    try:
        write_atomic(folder / RECORD, json.dumps(record).encode(), private=True)
        wait_until_idle(folder / RECORD, float(idle))
        (folder / RECORD).unlink()
    finally:
        os._exit(0)


if __name__ == "__main__":
    if sys.argv[-1] == _DETACHED:
        serve(*sys.argv[1:-1])
    else:
        detach(Path(sys.argv[1]))
