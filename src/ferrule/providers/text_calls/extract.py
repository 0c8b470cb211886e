"""Tells the calls in a whole reply from examples that it only quotes."""

import re

from ferrule.contracts.messages import ToolCall
from ferrule.providers.text_calls.forms import Span, span_at
from ferrule.providers.text_calls.openings import Resolve, next_opening

MAX_OPENINGS = 256

_EXAMPLE = r"(?i)\b(examples?|looks? like|for instance|e\.g|such as|would|could|format|syntax)\b"


def extract(text: str, resolve: Resolve, *, cut: bool) -> tuple[str, list[ToolCall]]:
    """The reply's prose and its calls. `cut` says that the token limit ended it."""
    kept: list[str] = []
    calls: list[ToolCall] = []
    position = 0
    for span in _spans(text, resolve, cut):
        if _meant(text, span):
            kept += [text[position : span.start], span.prose]
            calls += span.calls
            position = span.end
    return ("".join([*kept, text[position:]]).rstrip() if kept else text), calls


def final_calls(reasoning: str, resolve: Resolve) -> list[ToolCall]:
    """The calls that reasoning ends in. Earlier ones were only being considered."""
    spans = _spans(reasoning, resolve, False)
    return list(spans[-1].calls) if spans and not reasoning[spans[-1].end :].strip() else []


def _spans(text: str, resolve: Resolve, cut: bool) -> list[Span]:
    """Every stretch of call markup. Neighbours count as one."""
    spans: list[Span] = []
    position = 0
    for _ in range(MAX_OPENINGS):
        if not (found := next_opening(text, position, resolve)):
            break
        span = span_at(text, found[0], resolve, cut)
        if span is None:
            position = found[0] + (3 if text.startswith("```", found[0]) else 1)
            continue
        position = span.end
        if spans and not text[spans[-1].end : span.start].strip(" \t\r\n,;"):
            last = spans.pop()
            span = Span(
                last.start, span.end, last.calls + span.calls, last.tagged, last.prose + span.prose
            )
        spans.append(span)
    return spans


def _meant(text: str, span: Span) -> bool:
    before, after = text[: span.start], text[span.end :]
    if before.count("```") % 2:
        return False
    announced = bool(re.search(_EXAMPLE, before.rstrip().rpartition("\n")[2][-120:]))
    if not after.strip():
        return span.tagged or not announced
    if not span.tagged:
        return not before.strip() and not text.startswith("```", span.start) and after[0] == "\n"
    in_sentence = before.rpartition("\n")[2].strip() and after.partition("\n")[0].strip()
    return not (announced or in_sentence)
