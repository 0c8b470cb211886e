"""What lies in front of the model in one turn, and the requests that put it there."""

import json
from collections.abc import Iterator, Sequence

from ferrule.contracts.details import SkillBody
from ferrule.contracts.messages import Json, Message
from ferrule.contracts.models import Request
from ferrule.contracts.text import count
from ferrule.features.guided.looking import WorkspaceFiles
from ferrule.features.guided.questions import said
from ferrule.features.guided.rewrite import fenced, passage_for
from ferrule.features.guided.stage import GuidedStage
from ferrule.system.processes.capture import shortened

_MOST_SHOWN = 3_000
_MOST_EARLIER = 2
_MOST_OF_PROMPT = 6_000
_LONGEST_FLATTENED = 1_500

_FENCE = "```"


class NotDone(Exception):
    """The text says why, for the user."""


class TurnMaterial:
    def __init__(self, stage: GuidedStage, files: WorkspaceFiles) -> None:
        self.files = files
        self.results: list[str] = []
        """What commands and tools have given, in words."""
        self._stage = stage
        spoken = [it for it in stage.request.messages if it.role != "tool" and not it.calls]
        self.task = shortened(spoken[-1].text, _MOST_OF_PROMPT)
        self.earlier = [
            said(it.role, shortened(it.text, 600)) for it in spoken[-1 - 2 * _MOST_EARLIER : -1]
        ]

    @property
    def brief(self) -> str:
        """The request as a narrow question sees it."""
        return shortened(self.task, 600)

    @property
    def task_without_names(self) -> str:
        """A file's name says nothing about which of its lines is meant."""
        return self.files.without_names(self.task)

    @property
    def skills(self) -> list[str]:
        notes = ((note.text, note.details) for note in self._stage.notes())
        return [text[it.start : it.end] for text, it in notes if isinstance(it, SkillBody)]

    @property
    def news(self) -> list[str]:
        """What else the session has for the model, such as an attachment."""
        return [it.text for it in self._stage.notes() if not it.details and not it.key]

    def shown(self, paths: Sequence[str] | None = None) -> Iterator[str]:
        for path in self.files.texts if paths is None else paths:
            text = self.files.texts[path]
            passage = passage_for(self.task, text, _MOST_SHOWN, around=30)
            is_all = path not in self.files.partly_read
            size = count(len(text.splitlines()), "line") if is_all else "a long file"
            part = "" if passage.is_whole and is_all else ", of which this is a part"
            yield f"{path} ({size}{part}):\n```\n{shortened(passage.text, _MOST_SHOWN)}\n```"

    async def write(
        self,
        material: Sequence[str],
        instruction: str,
        *,
        tokens: int,
        shown: bool = False,
        shape: Json | None = None,
        temperature: float | None = None,
        start: str = "",
        stop: str = "",
    ) -> tuple[str, bool]:
        """The model's reply, and whether it is whole. Rules work best right after the task.

        `start` is put in the model's mouth, and is no part of what is given back.
        """
        pinned = [it.text for it in self._stage.notes() if it.key and not it.details]
        rules = [f"Follow these rules:\n{body}" for body in self.skills]
        parts = [*pinned, *self.news, *material, f"Request: {self.task}", *rules, instruction]
        messages: tuple[Message, ...] = (*self.earlier, said("user", "\n\n".join(parts)))
        request = Request(
            self._stage.request.system,
            (*messages, said("assistant", start)) if start else messages,
            max_tokens=tokens,
            effort=self._stage.request.effort or "off",
            shape=shape,
            temperature=temperature,
            stop=stop,
            fixed=0,
        )
        reply = await self._stage.ask(request, shown=shown)
        # Some servers repeat the words that they were given, and some do not.
        return reply.message.text.removeprefix(start).strip("\n"), reply.stop == "stop"

    async def block(self, material: Sequence[str], instruction: str, lead: str, tokens: int) -> str:
        """Text for a file. Left to begin by itself, the model writes a program that makes it."""
        fence = _FENCE + "`" * any(it.count(_FENCE) > 2 for it in material)
        start = f"{lead}\n{fence}\n"
        text, is_whole = await self.write(
            material, instruction, tokens=tokens, start=start, stop=f"\n{fence}"
        )
        if not is_whole:
            raise NotDone("I could not write that much text, so I left the file alone.")
        # A server that takes no words to go on from gives the whole block.
        return text if fence != _FENCE else fenced(text)


def flattened(text: str) -> str:
    """JSON as one line for each value. From nested objects, the model quotes the wrong field."""
    try:
        data = json.loads(text) if len(text) < _LONGEST_FLATTENED else None
    except ValueError:
        data = None
    return "\n".join(_values(data, "")) if data and isinstance(data, dict) else text


def _values(data: object, label: str) -> Iterator[str]:
    if isinstance(data, dict):
        for key, value in data.items():
            yield from _values(value, f"{label} {key}".strip())
    else:
        yield f"{label}: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}"
