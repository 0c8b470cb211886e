"""Stored sessions: one append-only JSONL journal each."""

from ferrule.journal.file import VERSION, Journal, read_journal
from ferrule.journal.store import SessionStore, SessionSummary, renamed
from ferrule.journal.transcript import transcript

__all__ = [
    "VERSION",
    "Journal",
    "SessionStore",
    "SessionSummary",
    "read_journal",
    "renamed",
    "transcript",
]
