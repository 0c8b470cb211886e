"""Choosing a prompt to go back to, with a preview of what that does to the files."""

from collections.abc import Sequence
from functools import partial

from textual.app import App

from ferrule.app import Session
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import prompts_by_id
from ferrule.contracts.text import one_line
from ferrule.tui.picker import Picker, Row

_PARTS = (
    Row("", "The conversation and the files"),
    Row("chat", "Only the conversation"),
    Row("files", "Only the files"),
)


async def pick_rewind(app: App[None], session: Session) -> str | None:
    """The command that does what was chosen."""
    state = session.state()
    if not state.idle:
        raise FerruleError("A turn is running. Esc interrupts it, and then you can rewind.")
    if not state.prompts:
        raise FerruleError("There is nothing to rewind to yet.")
    prompts = prompts_by_id(state.prompts)
    rows = [
        Row(key, one_line(prompt.text, 300), state=f"{back} back")
        for back, (key, prompt) in enumerate(prompts.items(), 1)
    ]

    async def preview(key: str) -> Sequence[Block]:
        return await session.consult("rewind", f"{key} preview")

    async def preview_part(key: str, part: str) -> Sequence[Block]:
        return [TextBlock("The files stay as they are.")] if part == "chat" else await preview(key)

    title = "Rewind to just before a prompt"
    while key := await app.push_screen_wait(Picker(title, rows, preview=preview)):
        intro = f"To just before: {one_line(prompts[key].text)}"
        shows = partial(preview_part, key)
        parts = Picker("What goes back?", _PARTS, intro, preview=shows, fixed=True)
        if (part := await app.push_screen_wait(parts)) is not None:
            return f"/rewind {key} {part}".strip()
    return None
