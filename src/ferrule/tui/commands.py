"""The slash commands that only a terminal has."""

from collections.abc import Sequence

from ferrule.contracts.blocks import Block
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import Extension, SlashCommand
from ferrule.tui.chat import Chat


class TerminalCommands(Extension):
    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    def commands(self) -> Sequence[SlashCommand]:
        text = "Copy the last reply as Markdown"
        return (SlashCommand("copy", text, self._copy, gives_way=True),)

    async def _copy(self, _: str) -> Sequence[Block]:
        if not (reply := self._chat.state.last_reply):
            raise FerruleError("There is no reply to copy yet.")
        self._chat.copy(reply)
        return ()
