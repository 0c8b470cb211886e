"""A real, tiny model and a real Ollama. The model's file is kept between runs."""

import os
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

from tests.support.needs import TOOLS, eventually, need, program
from tests.support.wires import free_port

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def hub_env():
    """What a user's environment needs to reach the real hub, and the kept cache."""
    passed = ("HF_HUB_", "SSL_CERT_", "HTTPS_PROXY", "NO_PROXY")
    env = {name: value for name, value in os.environ.items() if name.upper().startswith(passed)}
    return env | {
        "HF_ENDPOINT": os.environ.get("HF_ENDPOINT"),
        "XDG_CACHE_HOME": str(TOOLS / "cache"),
    }


def downloaded(model, *files):
    """The model's folder. Ferrule's own code fills it, the first time."""
    folder = TOOLS / "cache/ferrule/models" / model.replace("/", "--")
    folder.mkdir(parents=True, exist_ok=True)
    said = ""
    if not (folder / "ready").exists():
        fetch = [sys.executable, "-m", "ferrule.providers.embedded.fetch", model, *files]
        said = subprocess.run(fetch, cwd=folder, capture_output=True, text=True, check=True).stdout
    need((folder / "ready").exists(), f"needs a download of {model}: {said[-300:]}")
    return folder


def tiny_gguf():
    folder = downloaded(TINY)
    return folder / (folder / "ready").read_text()


@contextmanager
def ollama(folder):
    """Gives the address of a fresh server, and a function that runs the `ollama` command."""
    binary, url = program("ollama"), f"http://127.0.0.1:{free_port()}"
    env = {"HOME": str(folder), "PATH": os.defpath, "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}

    def answers():
        try:
            return urllib.request.urlopen(f"{url}/api/version", timeout=5).read()
        except OSError:
            time.sleep(0.1)

    def run(*args):
        subprocess.run([binary, *map(str, args)], env=env, check=True, capture_output=True)

    with (folder / "ollama.log").open("wb") as log:
        server = subprocess.Popen([binary, "serve"], env=env, stdout=log, stderr=log)
    try:
        eventually(answers, 60)
        yield url, run
    finally:
        server.terminate()
        server.wait(30)
