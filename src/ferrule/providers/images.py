"""Makes an image one that a provider takes."""

import base64
import io
import warnings

from ferrule.contracts.messages import Image, Note

MOST_BYTES = 4_000_000
"""As base64. This is Groq's limit, and the lowest."""
MOST_PIXELS = 100_000_000
"""A small file can hold an image that fills the memory."""

_EVERYWHERE = {"PNG": "image/png", "JPEG": "image/jpeg"}


def fitted(image: Image, side: int) -> Image | Note:
    """PNG or JPEG, within the limits. The same image always gives the same bytes."""
    from PIL import Image as pillow
    from PIL import ImageOps

    too_large = Note(f"[An image is left out: it has over {MOST_PIXELS:,} pixels.]")
    try:
        with warnings.catch_warnings(action="ignore"):
            data = io.BytesIO(base64.b64decode(image.data))
            opened = pillow.open(data, formats=("PNG", "JPEG", "GIF", "WEBP"))
            kind = opened.format or ""
            if kind in _EVERYWHERE and max(opened.size) <= side and len(image.data) <= MOST_BYTES:
                return Image(_EVERYWHERE[kind], image.data)
            if opened.width * opened.height > MOST_PIXELS:
                return too_large
            picture = ImageOps.exif_transpose(opened).convert("RGBA")
    except pillow.DecompressionBombError:
        return too_large
    except (OSError, ValueError, SyntaxError):
        return image  # The provider may yet read it. If it does not, the image becomes a note.
    kind = "JPEG" if kind == "JPEG" else "PNG"
    while True:
        picture.thumbnail((side, side), pillow.Resampling.LANCZOS)
        flat = pillow.new("RGB", picture.size, "white")
        flat.paste(picture, mask=picture)
        flat.save(file := io.BytesIO(), kind, quality=85)
        if len(text := base64.b64encode(file.getvalue()).decode()) <= MOST_BYTES:
            return Image(_EVERYWHERE[kind], text)
        kind, side = "JPEG", max(picture.size) * 3 // 4 if kind == "JPEG" else side
