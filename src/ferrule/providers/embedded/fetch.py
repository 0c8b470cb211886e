"""A child that downloads a model and, if need be, converts it: `fetch REPOSITORY[:QUANT]`.

Further arguments name the files to take, as they are. It works in its current folder, and reports
as one JSON object a line. As a child it can be ended at any moment, takes the hub's variables from
the session, and keeps numpy out of the agent.
"""

import hashlib
import json
import re
import shutil
import sys
import time
from pathlib import Path

import httpx2
import huggingface_hub as hub
from filelock import FileLock, Timeout
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]
from msgspec import Struct

from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.text import one_line
from ferrule.providers.embedded.cache import READY, size_text
from ferrule.system.disk.files import write_atomic

_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q8_0", "")
_CONVERTED = "model.gguf"
_CONVERTIBLE = ("", "Q4_0", "Q8_0")
_STALLS = 4


class File(Struct, frozen=True):
    path: Path
    url: str
    size: int
    etag: str

    @property
    def partial(self) -> Path:
        """Named for the content, so that a file that has changed on the hub is not continued."""
        return Path(f"{self.path}.{hashlib.sha256(self.etag.encode()).hexdigest()[:12]}.part")

    @property
    def present(self) -> int:
        return next((p.stat().st_size for p in (self.path, self.partial) if p.exists()), 0)


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def wanted(names: list[str], quant: str) -> list[str]:
    """The shards of one GGUF file, or else what a conversion needs."""
    ggufs = sorted(name for name in names if name.endswith(".gguf") and "mmproj" not in name)
    for choice in (quant,) if quant else _QUANTS:
        if fits := [name for name in ggufs if choice.lower() in name.lower()]:
            stem = re.sub(r"-\d+-of-\d+\.gguf$", "", fits[0])
            return [name for name in fits if name == stem or name.startswith(f"{stem}-0")]
    if ggufs or quant.upper() not in _CONVERTIBLE:
        raise ModelSetupError(f"It has no GGUF file with {quant} in its name.")
    weights = [name for name in names if re.fullmatch(r"model[\w-]*\.safetensors", name)]
    if not weights:
        raise ModelSetupError("It holds neither GGUF nor safetensors files.")
    return ["config.json", "tokenizer.json", "tokenizer_config.json", *weights]


def describe(repository: str, name: str, revision: str | None) -> File:
    url = hub.hf_hub_url(repository, name, revision=revision)
    meta = hub.get_hf_file_metadata(url, timeout=30)
    return File(Path(Path(name).name), url, meta.size or 0, meta.etag or "")


def download(file: File, before: int, total: int, label: str) -> None:
    """The hub's own download starts over after an interrupt, so this one keeps a partial file."""
    stalls = 0
    while not file.path.exists() and (had := file.present) < file.size:
        try:
            _continue(file, before, total, label)
        except httpx2.TransportError:
            if file.present == had and stalls == _STALLS:
                raise
        stalls = 0 if file.present > had else stalls + 1
        if stalls > _STALLS:
            raise ModelSetupError(f"The hub sends no more of {file.path}. Try again later.")
        time.sleep(stalls)
    if file.path.exists():
        return
    with file.partial.open("rb") as stream:
        hashed = re.fullmatch(r"[0-9a-f]{64}", file.etag)
        if hashed and hashlib.file_digest(stream, "sha256").hexdigest() != file.etag:
            file.partial.unlink()
            raise ModelSetupError(f"{file.path} arrived damaged and was deleted. Try again.")
    file.partial.rename(file.path)


def _continue(file: File, before: int, total: int, label: str) -> None:
    headers = build_hf_headers() | {"accept-encoding": "identity"}
    if file.present:
        headers["range"] = f"bytes={file.present}-"
    with hub.get_session().stream(
        "GET", file.url, headers=headers, follow_redirects=True, timeout=60
    ) as response:
        hf_raise_for_status(response)
        with file.partial.open("ab" if response.status_code == 206 else "wb", 0) as stream:
            shown = 0.0
            for chunk in response.iter_bytes():
                stream.write(chunk)
                if time.monotonic() - shown > 0.2:
                    shown = time.monotonic()
                    report(label=label, done=before + stream.tell(), total=total)


def fetch(name: str, chosen: list[str]) -> None:
    repository, _, quant = name.partition(":")
    info = hub.model_info(repository, timeout=30)
    names = chosen or wanted([sibling.rfilename for sibling in info.siblings or ()], quant)
    files = [describe(repository, name, info.sha) for name in names]
    converts = not chosen and not names[0].endswith(".gguf")
    total, present = sum(file.size for file in files), sum(file.present for file in files)
    needed = total - present + (total * 0.55 if converts else 0)
    if needed > (free := shutil.disk_usage(".").free):
        raise ModelSetupError(
            f"It needs {size_text(needed)} in {Path.cwd()}, and {size_text(free)} is free. "
            "Make room, or set XDG_CACHE_HOME."
        )
    resumed = f", of which {size_text(present)} is here" if present else ""
    report(
        notice=f"Downloading {name} ({size_text(total)}{resumed}) to {Path.cwd().parent}. "
        "If you interrupt this, the next run goes on from there."
    )
    before = 0
    for file in files:
        download(file, before, total, f"Downloading {name}")
        before += file.size
        if converts and file.path.name == "tokenizer_config.json":
            from ferrule.providers.embedded.convert import check

            check(Path.cwd())
    if converts:
        from ferrule.providers.embedded.convert import convert

        for done, count in convert(Path.cwd(), Path(_CONVERTED), quant.upper()):
            report(label=f"Converting {name}", done=done, total=count)
    write_atomic(Path(READY), (_CONVERTED if converts else files[0].path.name).encode())
    for file in files if converts else ():
        file.path.unlink()


def main(name: str, *chosen: str) -> None:
    lock = FileLock("lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        report(label=f"Waiting for another Ferrule that is downloading {name}")
        lock.acquire()
    try:
        if chosen or not (Path(READY).exists() and Path(Path(READY).read_text()).is_file()):
            fetch(name, list(chosen))
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403, 404):
            fix = "Check its name, and set HF_TOKEN if it is gated or private."
            report(error=f"The hub refused it (HTTP {status}). {fix}", refused=True)
        else:
            report(error=f"The hub failed (HTTP {status}). Try again later.")
    except httpx2.HTTPError as error:
        other = (
            "" if chosen else f", or name a model that you have: {Fix('model')} embedded/PATH.gguf"
        )
        cause = one_line(str(error))
        report(error=f"Cannot reach {hub.constants.ENDPOINT}: {cause}. Check the network{other}.")
    except (ModelSetupError, OSError) as error:
        report(error=one_line(str(error), 400))


if __name__ == "__main__":
    main(*sys.argv[1:])
