"""Which embedded model a name means, and where its file is kept."""

import re
from pathlib import Path

from msgspec import Struct

from ferrule.config.files import Warn
from ferrule.config.places import Places
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import ModelSetupError
from ferrule.system.disk.stored import load_stored, save_stored

DEFAULT = "Qwen/Qwen3-4B-GGUF"
FALLBACK = "HuggingFaceTB/SmolLM3-3B"
DOWNLOAD_BYTES = {DEFAULT: 2_500_000_000, FALLBACK: 6_170_000_000}
"""Rounded, to tell people before the hub is asked."""

VERSION = 1
READY = "ready"
"""In a model's folder, this file names the GGUF file once that is whole."""


class _Choice(Struct):
    model: str


def size_text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


class ModelCache:
    def __init__(self, places: Places, warn: Warn) -> None:
        self.folder = places.cache / "models"
        self._places = places
        self._warn = warn

    def default(self) -> str:
        choice = load_stored(self.folder / "default.json", _Choice, VERSION, self._warn)
        return choice.model if choice and not self.file(DEFAULT) else DEFAULT

    def remember(self, model: str) -> None:
        save_stored(self.folder / "default.json", _Choice(model), VERSION)

    def folder_of(self, repository: str) -> Path:
        return self.folder / repository.replace("/", "--")

    def file(self, name: str) -> Path | None:
        """The model's GGUF file, or None if it has yet to be downloaded."""
        if not name.lower().endswith(".gguf") and not name.startswith(("/", "~", ".")):
            if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?", name):
                raise ModelSetupError(
                    f"embedded/{name} is neither a .gguf file nor a Hugging Face repository. "
                    f"Write it like embedded/{DEFAULT} or embedded/./model.gguf."
                )
            return ready_file(self.folder_of(name))
        path = self._places.home / name[2:] if name.startswith("~/") else Path(name)
        # `embedded/tmp/a.gguf` is how many people write `embedded//tmp/a.gguf`.
        for candidate in (self._places.workspace / path, "/" / path):
            if candidate.is_file():
                return candidate
        raise ModelSetupError(
            f"There is no model file {self._places.workspace / path}. Check the path in "
            f"{Fix('model')}."
        )

    def downloaded(self) -> list[str]:
        folders = sorted(self.folder.glob("*--*"))
        return [folder.name.replace("--", "/", 1) for folder in folders if ready_file(folder)]


def ready_file(folder: Path) -> Path | None:
    try:
        file = folder / (folder / READY).read_text(errors="replace")
    except FileNotFoundError:
        return None
    return file if file.is_file() else None
