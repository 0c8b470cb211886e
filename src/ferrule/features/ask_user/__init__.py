"""`ask_user`: the model puts a multiple-choice question."""

from collections.abc import Sequence
from functools import partial

from ferrule.contracts.errors import ToolError
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters

_MOST_OPTIONS = 9


class AskUser(Extension):
    def __init__(self, session: SessionContext) -> None:
        self._session = session
        options = {"type": "array", "items": {"type": "string"}}
        self._tools = (
            Tool(
                "ask_user",
                "Ask the user to choose among a few options, when the decision is theirs.",
                parameters("question", "options", question="string", options=options),
                self._prepare,
                synonyms=("ask_user_question", "ask_question", "question"),
                tier="lean" if session.interactive else None,
                advertised=session.interactive,
            ),
        )

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def _prepare(self, arguments: Json) -> PreparedCall:
        title, options = one_line(arguments["question"], 500), arguments["options"]
        if not title or not 2 <= len(options) <= _MOST_OPTIONS or not all(map(str.strip, options)):
            raise ToolError(f"Give a question and 2 to {_MOST_OPTIONS} options, none empty.")
        return PreparedCall(title, partial(self._ask, title, options))

    async def _ask(self, title: str, options: list[str]) -> Output:
        choices = [Choice(str(at), one_line(text, 200)) for at, text in enumerate(options, 1)]
        question = Question("choice", title, choices=(*choices, Choice("n", "None of these")))
        answer = await self._session.ask(question)
        if answer is None:
            return Output("Nobody is there to answer. Choose yourself, and say what you chose.")
        if answer.choice == "n":
            words = f"They said: {answer.text}" if answer.text else "They gave no other answer."
            return Output(f"The user chose none of these. {words}")
        return Output(f"The user chose: {options[int(answer.choice) - 1]}")
