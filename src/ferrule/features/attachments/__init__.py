"""`@path` in a prompt attaches a file, a folder's listing or an image, as `read_file` gives it."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.events import Notice
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Image, Note
from ferrule.contracts.operations import Prompt

MOST_ATTACHED = 20

_MOST_SCANNED = 20_000
_MENTION = r"""(?<![^\s(\[])@(?:"([^"\n\0]+)"|'([^'\n\0]+)'|((?:\\ |[^\s\0])+))"""


class Attachments(Extension):
    def __init__(self, session: SessionContext, places: Places) -> None:
        self._session = session
        self._places = places
        self._attached: list[str] = []
        """Named once their prompt is on the screen."""

    async def on_input(self, prompt: Prompt) -> Sequence[Image]:
        # A slash command fills in its own files.
        if prompt.source != "user" or prompt.typed or "@" not in prompt.text:
            return ()
        session, images = self._session, list[Image]()
        paths = list(dict.fromkeys(it for _, it in mentions(prompt.text, self._places) if it))
        if len(paths) > MOST_ATTACHED:
            session.notify(f"Only the first {MOST_ATTACHED} paths after an @ are attached.")
        for path in paths[:MOST_ATTACHED]:
            output = await session.call_tool("read_file", {"path": path})
            if output.is_error:
                why = output.denied[0].explain() if output.denied else output.text
                session.notify(f"@{path} is not attached: {why}")
            elif session.interactive:
                self._attached.append(path)
            session.note(Note(f"[Attached, from {path}:]\n{output.text}"))
            for note in output.notes:
                session.note(note)
            images += output.images
        return images

    async def before_step(self) -> None:
        if self._attached:
            self._session.emit(Notice(f"Attached {', '.join(self._attached)}."))
            self._attached.clear()


def mentions(text: str, places: Places) -> Iterator[tuple[str, str]]:
    """What follows each `@`, with the path that it names. `@types/node` and `@alice` name none."""
    text = text[:_MOST_SCANNED]
    names_in = cache(_names_in)

    def spelled(folder: Path, words: str) -> str:
        """The longest path in a folder that the words start with."""
        for plain, name in names_in(folder):
            rest = words.removeprefix(plain)
            if rest != words and rest[:1] == "/" and (inner := spelled(folder / name, rest[1:])):
                return f"{name}/{inner}"
            if rest != words and re.match(r"""[.,;:!?)\]'"]*(\s|$)""", rest):
                return name
        return ""

    for mention in re.finditer(_MENTION, text):
        written = mention[1] or mention[2] or mention[3].replace("\\ ", " ")
        bare = written.rstrip(".,;:!?)]'\"")
        for path, file in ((written, written), (bare, re.sub(r":\d+(:\d+)?$", "", bare))):
            if file.strip("/") and os.path.exists(places.resolve(file)):  # noqa: PTH110
                yield path, path
                break
        else:
            # It may hold spaces, or one that only looks like a space, as screenshots' names do.
            words = (
                mention[1] or mention[2] or text[mention.start() + 1 :][:500].replace("\\ ", " ")
            )
            above = written[: written.partition(" ")[0].rfind("/") + 1]
            name = spelled(places.resolve(above), _plain(words[len(above) :]))
            yield file, name and above + name


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _names_in(folder: Path) -> list[tuple[str, str]]:
    """Each name as it would be typed and as it is, the longest first."""
    try:
        return [(_plain(it), it) for it in sorted(os.listdir(folder), key=len, reverse=True)]  # noqa: PTH208
    except OSError:
        return []
