"""A child that serves one GGUF file on a free loopback port: `serve FILE WINDOW`.

It reads its API key from stdin, which other users cannot see, and ends when stdin does.
"""

import json
import os
import sys

import xllamacpp

CACHE_MIB = 1_024
"""For the prompts of conversations that take turns. llama.cpp's default is 8 GiB."""


def main(file: str, window: str) -> None:
    params = xllamacpp.CommonParams()
    params.model.path = file
    params.n_ctx = int(window)
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [sys.stdin.readline().strip()]
    params.cache_ram_mib = CACHE_MIB
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = 1
    # Progress and interrupts are handled between batches, and a CPU needs long for a big one.
    params.n_batch = params.n_ubatch = 128
    if hasattr(os, "sched_getaffinity") and (allowed := len(os.sched_getaffinity(0))) <= 4:
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = allowed
    server = xllamacpp.Server(params)
    print(json.dumps({"url": server.listening_address}), flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
