"""Image files, as models take them."""

import re
from pathlib import Path

from ferrule.contracts.errors import FerruleError, ToolError
from ferrule.contracts.messages import Image

_STARTS = {
    "png": rb"\x89PNG\r\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
}
_LARGEST = 5 << 20


def image_kind(head: bytes) -> str | None:
    """A name is no guide, and a provider that is sent a false image refuses every later request."""
    return next((kind for kind, start in _STARTS.items() if re.match(start, head)), None)


def read_image(path: Path, kind: str) -> Image:
    import base64

    if path.stat().st_size > _LARGEST:
        raise ToolError(f"{path.name} is above the limit of 5 MiB for an image.")
    return Image(f"image/{kind}", base64.b64encode(path.read_bytes()).decode())


def checked_image(image: Image) -> Image:
    """One that a client has sent, with the type that its content has."""
    import base64

    try:
        data = base64.b64decode(image.data, validate=True)
    except ValueError:
        raise FerruleError("An attached image is not in base64.") from None
    if len(data) > _LARGEST:
        raise FerruleError("An attached image is above the limit of 5 MiB.")
    if not (kind := image_kind(data[:16])):
        raise FerruleError("An attached file is not a PNG, JPEG, GIF or WebP image.")
    return Image(f"image/{kind}", image.data)
