"""Makes a tool's output fit to be sent and stored: redacted, and bounded."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ferrule.contracts.models import ModelInfo
from ferrule.contracts.text import encodable
from ferrule.contracts.tools import Output
from ferrule.system.files import write_atomic

MOST_SAVED = 64 << 20


def finish_output(
    output: Output, model: ModelInfo, scratch: Path, redact: Callable[[str], str]
) -> Output:
    text = redact(encodable(output.text))
    data = text.encode()
    if len(data) > model.result_bytes:
        text = _preview(data, min(model.result_bytes, 16_000), _save(data, scratch))
    if output.images and not model.images:
        text += f"\n[An image is left out, because {model.name} takes no images.]"
        output = replace(output, images=())
    return replace(output, text=text or "(no output)")


def _save(data: bytes, scratch: Path) -> str:
    path = scratch / f"output-{os.urandom(3).hex()}.txt"
    try:
        write_atomic(path, data[:MOST_SAVED], private=True)
    except OSError as error:
        return f"It could not be saved: {error.strerror}"
    part = "The first 64 MiB are" if len(data) > MOST_SAVED else "All of it is"
    return f"{part} saved in {path} for read_file and grep_files"


def _preview(data: bytes, limit: int, saved: str) -> str:
    each = max(limit - len(saved) - 100, 200) // 2
    head, tail = data[:each].decode(errors="ignore"), data[-each:].decode(errors="ignore")
    left_out = f"{len(data) - 2 * each:,} of {len(data):,} bytes are left out"
    return f"{head}\n[… {left_out}. {saved} …]\n{tail}"
