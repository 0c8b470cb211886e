"""Finds the `@paths` in a message that look like slips of the finger."""

from ferrule.config.places import Places
from ferrule.features.attachments import MOST_ATTACHED, mentions
from ferrule.system.tree.file_names import FileNames


def mistyped_mentions(text: str, places: Places, names: FileNames) -> dict[str, str]:
    """By each as it was written, the path that was probably meant, or nothing.

    `@alice` and `@pytest.fixture` are left out, since they resemble no file of the project.
    """
    unknown = dict.fromkeys(written for written, path in mentions(text, places) if not path)
    nearest = {it: names.nearest(it) for it in list(unknown)[:MOST_ATTACHED]}
    return {written: path for written, path in nearest.items() if path is not None}
