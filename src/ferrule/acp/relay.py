"""One session, as an editor sees it: every event goes out in order, by a single reader."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from acp import Client, RequestError, schema

from ferrule.acp.content import prompt_of
from ferrule.acp.options import Options
from ferrule.acp.questions import ask_form, ask_permission
from ferrule.acp.updates import Update, Updates, aside
from ferrule.app import Session
from ferrule.contracts import events as ev
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.operations import Answer, Command, Interrupt, Prompt, is_shell_line

_EDITORS_OWN = ("new", "clear", "resume", "quit", "exit")
"""An editor opens and closes sessions itself."""
_SHELL_CHOICES = (
    ev.Choice("y", "Run it"),
    ev.Choice("m", "Send as a message"),
    ev.Choice("n", "No"),
)


class Relay:
    def __init__(self, editor: Client, session: Session, options: Options, *, forms: bool) -> None:
        """`forms`: the editor can show one."""
        self.session = session
        self.options = options
        self._editor = editor
        self._forms = forms
        self._updates = Updates(session.state().workspace, session.state().resumed_after)
        self._seen = 0
        self._ends: dict[str, asyncio.Future[ev.TurnEnded | ev.Shown | None]] = {}
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._standing: dict[type, object] = {}
        self._reader: asyncio.Task[None] | None = None

    async def replay(self, *, silent: bool = False) -> None:
        """Sends the stored conversation, which must precede the answer to `session/load`."""
        self._seen = self.session.state().resumed_after
        for event in [] if silent else ev.without_rewound(self.session.past()):
            if event.id <= self._seen and not isinstance(event, ev.Notice):
                await self._send(self._updates.of(event))
        for queued in self.session.state().waiting:
            await self._send(
                [aside(f"This waits, and goes with your next prompt: {queued.prompt.text}")]
            )

    def follow(self) -> None:
        """Starts sending, once the editor has had the answer that names this session."""
        self._reader = self._reader or asyncio.create_task(self._read())

    async def prompt(self, parts: Sequence[object]) -> ev.TurnEnded | ev.Shown | None:
        """How it ended, or None if the session closed first."""
        prompt = prompt_of(parts, ref=os.urandom(6).hex())
        self.follow()
        is_shell = is_shell_line(prompt.text) and await self._confirm_shell(prompt)
        if is_shell is None:
            return None
        self.session.send(Command(prompt.text, prompt.ref) if is_shell else prompt)
        self._ends[prompt.ref] = asyncio.get_running_loop().create_future()
        try:
            return await self._ends[prompt.ref]
        except asyncio.CancelledError:
            self.interrupt()
            raise
        finally:
            del self._ends[prompt.ref]

    def interrupt(self) -> None:
        if not self.session.closed:
            self.session.send(Interrupt())

    async def aclose(self) -> None:
        await self.session.close()
        await asyncio.gather(*filter(None, [self._reader]), return_exceptions=True)

    async def _read(self) -> None:
        try:
            await self._send_standing()
            async for event in self.session.events(self._seen):
                await self._send(self._updates.of(event))
                await self._react(event)
        except ConnectionError:
            pass  # The editor has gone, and the end of its input closes the session.
        finally:
            for question in self._questions.values():
                question.cancel()
            for end in self._ends.values():
                if not end.done():
                    end.set_result(None)

    async def _react(self, event: ev.Event) -> None:
        match event:
            case ev.Asked():
                self._questions[event.question_id] = asyncio.create_task(self._ask(event))
            case ev.Answered() if question := self._questions.pop(event.question_id, None):
                if not event.choice:
                    question.cancel()
            case ev.Configured() | ev.Status(key="plan"):
                await self._send_standing()
            case ev.Leave():
                await self._send([aside("Open, resume and close sessions in the editor.")])
            case ev.TurnEnded() | ev.Shown():
                await self._send_standing()
                end = self._ends.get(event.ref)
                if end and not end.done():
                    end.set_result(event)
                elif isinstance(event, ev.TurnEnded) and event.error and event.ref != "heartbeat":
                    await self._send([aside(f"error: {event.error}")])

    async def _confirm_shell(self, prompt: Prompt) -> bool | None:
        """An editor does not say whether a `!` was typed or pasted. None: neither run nor send."""
        shown = (TextBlock(prompt.text[1:].strip(), "bash"),)
        question = ev.Question("permission", "Run this in the shell?", shown, _SHELL_CHOICES)
        answer = await self._answer(ev.Asked(prompt.ref, question))
        return {"y": True, "m": False}.get(answer.choice)

    async def _ask(self, asked: ev.Asked) -> None:
        """Whatever keeps the editor from answering counts as no, so that a turn never hangs."""
        try:
            self.session.send(await self._answer(asked))
        except (RequestError, ConnectionError, ValueError, FerruleError) as error:
            with suppress(FerruleError):
                self.session.send(Answer(asked.question_id, "n", "the editor could not ask."))
                self.session.notify(f"Declined {asked.question.title!r}: {error}")

    async def _answer(self, asked: ev.Asked) -> Answer:
        question = asked.question
        if question.form and question.form.get("properties"):
            if not self._forms:
                raise FerruleError("this editor cannot show a form. Use `ferrule` for it.")
            return await ask_form(self._editor, self.session, asked)
        # Editors show a question on a tool call. One that is not about an open call gets its own.
        is_open = question.call_id in self.session.state().open_calls
        call_id = question.call_id if is_open else asked.question_id
        await self._send(self._updates.call(call_id, question.title))
        answer = await ask_permission(self._editor, self.session, asked, call_id)
        if not is_open:
            update = schema.ToolCallProgress(
                tool_call_id=call_id, status="failed" if answer.choice == "n" else "completed"
            )
            await self._send([update])
        return answer

    async def _send_standing(self) -> None:
        """The commands, pickers and window use, each if it has changed."""
        session, state = self.session, self.session.state()
        commands = [
            schema.AvailableCommand.model_validate(
                {
                    "name": it.name,
                    "description": it.help,
                    "input": {"hint": it.usage} if it.usage else None,
                }
            )
            for it in session.commands()
            if it.name not in (*_EDITORS_OWN, "!")
        ]
        for update in (
            schema.AvailableCommandsUpdate(available_commands=commands),
            schema.CurrentModeUpdate(current_mode_id=self.options.mode),
            schema.ConfigOptionUpdate(config_options=self.options.all()),
            schema.UsageUpdate(used=session.window_used(), size=state.model.window),
        ):
            if self._standing.get(type(update)) != update:
                self._standing[type(update)] = update
                await self._editor.session_update(session_id=session.id, update=update)

    async def _send(self, updates: Iterable[Update]) -> None:
        for update in updates:
            await self._editor.session_update(session_id=self.session.id, update=update)
