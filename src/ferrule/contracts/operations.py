"""What goes into a session."""

import re
from typing import Literal

from ferrule.contracts.agent import Perms
from ferrule.contracts.messages import Image, Json, Source, Value

UNSHOWN = "key"
"""The `ref` of a command that a key or a control sent. The status line shows its outcome."""


class Prompt(Value, tag="prompt", frozen=True):
    """Starts a turn. During a turn the user's text steers it, and scheduled text waits."""

    text: str
    source: Source = "user"
    images: tuple[Image, ...] = ()
    ref: str = ""
    """Asks for a turn of its own, whose `TurnStarted` and `TurnEnded` repeat this."""
    typed: str = ""
    """The slash command that this prompt stands for, if it came from one."""


class Withdraw(Value, tag="withdraw", frozen=True):
    """Takes back a prompt that is still waiting."""

    prompt_id: str


class Configure(Value, tag="configure", frozen=True):
    """What `/gate` and `/perms` do, with nothing shown."""

    gate: Literal[0, 1, 2, 3] | None = None
    perms: Perms | None = None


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


Operation = Prompt | Withdraw | Configure | Command | Interrupt | Answer


def is_shell_line(text: str) -> bool:
    """`!ls` and `![ -f a ]` are. A Markdown image, `!!!` and `!= 0` are not."""
    return re.match(r"!\s*([^\s!?=\[]|\[\[?\s(?![^\]]*\]\())", text) is not None


def is_command(text: str) -> bool:
    """`/skills pdf` is one. `/etc/hosts is wrong` is a prompt."""
    return text.startswith("/") and re.match(r"/[^\s/]+(\s|$)", text) is not None
