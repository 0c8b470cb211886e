"""Images whose paths are pasted or dropped into the editor. Each stands there as a marker."""

import re
import shlex
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from ferrule.config.places import Places
from ferrule.contracts.messages import Image
from ferrule.contracts.text import printable
from ferrule.system.disk.images import image_kind, read_image

_LONGEST_PASTE = 10_000
_MOST_AT_ONCE = 20


class PastedImages:
    def __init__(self, places: Places) -> None:
        self._places = places
        self._images: dict[str, Image] = {}
        """By marker. A marker that came any other way attaches nothing."""

    def markers(self, pasted: str) -> str | None:
        """None unless the paste holds only paths of images. `FerruleError` for a large one."""
        if len(pasted) > _LONGEST_PASTE or not re.search(r"(?i)\.(png|jpe?g|gif|webp)", pasted):
            return None
        readings = [[pasted.strip()], pasted.strip().split("\n")]
        with suppress(ValueError):
            readings.append(shlex.split(pasted))
        for words in readings:
            found = [it for word in words[:_MOST_AT_ONCE] if (it := self._find(word))]
            if found and len(found) == len(words):
                return "".join(f"{self._attach(*it)} " for it in found)
        return None

    def named_in(self, text: str) -> tuple[Image, ...]:
        markers = sorted((it for it in self._images if it in text), key=text.index)
        return tuple(self._images[marker] for marker in markers)

    def _find(self, word: str) -> tuple[Path, str] | None:
        name = unquote(word.removeprefix("file://")) if word.startswith("file://") else word
        with suppress(OSError):
            if "\0" not in name and (path := self._places.resolve(name)).is_file():
                with path.open("rb") as file:
                    return (path, kind) if (kind := image_kind(file.read(16))) else None
        return None

    def _attach(self, path: Path, kind: str) -> str:
        marker = f"[image: {printable(self._places.shown(path))}]"
        self._images[marker] = read_image(path, kind)
        return marker
