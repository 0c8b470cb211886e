"""What goes into a session."""

import re

from ferrule.contracts.messages import Image, Json, Source, Value


class Prompt(Value, tag="prompt", frozen=True):
    """Starts a turn. During a turn the user's text steers it, and scheduled text waits."""

    text: str
    source: Source = "user"
    images: tuple[Image, ...] = ()
    ref: str = ""
    """Asks for a turn of its own, whose `TurnStarted` and `TurnEnded` repeat this."""


class Command(Value, tag="command", frozen=True):
    """A slash command such as `/skills pdf`, or `!ls`. It ends in `Shown`, or in a turn."""

    text: str
    ref: str = ""


class Interrupt(Value, tag="interrupt", frozen=True):
    pass


class Answer(Value, tag="answer", frozen=True):
    question_id: str
    choice: str
    """The `key` of one of the question's choices."""
    text: str = ""
    """With a refusal, an optional reason for the model."""
    values: Json | None = None
    """The filled-in form, if the question has one."""


Operation = Prompt | Command | Interrupt | Answer


def is_shell_line(text: str) -> bool:
    """`!ls` and `![ -f a ]` are. A Markdown image, `!!!` and `!= 0` are not."""
    return re.match(r"!\s*([^\s!?=\[]|\[\[?\s(?![^\]]*\]\())", text) is not None
