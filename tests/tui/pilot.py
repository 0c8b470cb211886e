"""The real application and a real `Host` in this process, driven by Textual's pilot."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key

from ferrule.app import Host
from ferrule.tui.app import FerruleApp


def no_model(user):
    """No model is set, and every local server's address is the scripted one."""
    servers = dict.fromkeys(("LLAMACPP_HOST", "LMSTUDIO_HOST", "VLLM_HOST"), user.model.url)
    return servers | {"FERRULE_MODEL": None, "FERRULE_BASE_URL": None}


class Ui:
    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot
        self.editor = app.chat.editor

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, check, what="the awaited state"):
        deadline = time.monotonic() + 30
        while not check():
            assert not self.app.failure, self.app.failure
            assert time.monotonic() < deadline, f"{what} never came:\n{self.screen}"
            await asyncio.sleep(0.03)
        return self.screen

    async def sees(self, text):
        return await self.until(lambda: text in self.screen, repr(text))

    async def loses(self, text):
        return await self.until(lambda: text not in self.screen, f"the end of {text!r}")

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def type(self, text):
        """All at once, as the fastest typist would."""
        for character in text:
            key = "enter" if character == "\r" else _character_to_key(character)
            self.app.post_message(events.Key(key, character))
        await self.pilot.pause()

    async def send(self, text):
        await self.type(text + "\r")

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause()

    async def asked(self, text):
        """Waits until a question shows this text and moves to it."""
        await self.sees(text)
        await self.until(self._panels)
        if not self._panels()[0].has_focus_within:
            await self.press("tab")
        return await self.loses("to answer:")

    async def click(self, text):
        await self.pilot.click(offset=await self.place(text))

    async def place(self, text):
        lines = (await self.sees(text)).split("\n")
        return next((line.index(text), y) for y, line in enumerate(lines) if text in line)

    def _panels(self):
        return [it for it in self.app.screen.query("QuestionPanel") if not it.answered]


@asynccontextmanager
async def launch(
    user, *, size=(80, 24), resume=None, env=None, clock=time.time, wait=True, **flags
):
    if not resume:
        user.model.new_conversation()
    async with Host(clock) as host:
        app = FerruleApp(host, user.config(env, **flags), resume)
        async with app.run_test(size=size) as pilot:
            ui = Ui(app, pilot)
            if wait:
                await ui.sees("% of")
            yield ui
