"""Asks for keys on the terminal, without showing what is typed."""

import getpass
import sys

from ferrule.contracts.events import Question
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import printable


def read_key(prompt: str) -> str:
    try:
        return getpass.getpass(f"{printable(prompt)}: ")
    except EOFError:
        return ""


def answer_keys(question: Question) -> Answer | None:
    """None if there is no terminal. A key that is left empty is not stored."""
    if not sys.stdin.isatty():
        return None
    print(printable(f"{question.title}\n{question.text}"), file=sys.stderr)
    names = (question.form or {})["properties"]
    return Answer("", "y", values={it: read_key(f"{it} (Enter for none)") for it in names})
