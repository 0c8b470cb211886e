"""Closes what a crashed process left open."""

from ferrule.contracts import events as ev
from ferrule.contracts.messages import Usage
from ferrule.contracts.text import one_line
from ferrule.core.event_log import EventLog
from ferrule.core.history import OUTCOME_UNKNOWN, error_result


def close_open_ends(log: EventLog) -> None:
    questions: set[str] = set()
    in_turn = False
    for event in log.past():
        if isinstance(event, ev.Asked):
            questions.add(event.question_id)
        elif isinstance(event, ev.Answered):
            questions.discard(event.question_id)
        elif isinstance(event, ev.TurnStarted | ev.TurnEnded):
            in_turn = isinstance(event, ev.TurnStarted)
    for question_id in sorted(questions):
        log.emit(ev.Answered(question_id, ""))
    _close_open_calls(log)
    if in_turn:
        log.emit(ev.TurnEnded("interrupted", "", Usage()))


def _close_open_calls(log: EventLog) -> None:
    """A call with no result may have run, so it is never run again."""
    for call in log.history.open_calls:
        result = error_result(call, OUTCOME_UNKNOWN)
        title = one_line(call.arguments)
        log.emit(ev.ToolFinished(call.id, call.name, title, "interrupted", result))
