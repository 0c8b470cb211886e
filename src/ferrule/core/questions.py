"""A question to the user is an event, and its answer is an operation."""

import asyncio
import os
from collections.abc import Callable
from typing import Protocol

from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.events import Answered, Asked, Event, Question
from ferrule.contracts.operations import Answer


class Attendant(Protocol):
    """A front end that takes a session's events as they come, so that the session keeps none."""

    def emit(self, event: Event) -> None: ...

    async def ask(self, question: Question) -> Answer | None:
        """None if this question can reach nobody."""


class Questions:
    def __init__(self, emit: Callable[[Event], None]) -> None:
        self._emit = emit
        self._open: dict[str, tuple[Question, asyncio.Future[Answer]]] = {}

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    async def ask(self, question: Question) -> Answer:
        question_id, choice = f"q{os.urandom(4).hex()}", ""
        future: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._emit(Asked(question_id, question))
        self._open[question_id] = (question, future)
        try:
            answer = await future
            choice = answer.choice
            return answer
        finally:
            del self._open[question_id]
            self._emit(Answered(question_id, choice))

    def answer(self, answer: Answer) -> None:
        entry = self._open.get(answer.question_id)
        if entry is None or entry[1].done():
            raise NotFound(f"question_id: no question {answer.question_id!r} is open.")
        keys = [choice.key for choice in entry[0].choices]
        if answer.choice not in keys:
            raise FerruleError(f"choice: must be one of {', '.join(keys)}.")
        entry[1].set_result(answer)
