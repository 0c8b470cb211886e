"""The status line. A hint takes its place for a moment."""

import time

from rich.text import Text

from ferrule.app import Session, SessionState
from ferrule.contracts.text import dollars
from ferrule.tui import lines as ln
from ferrule.tui.lines import MUTED, row
from ferrule.tui.modes import PLAN_STATUS
from ferrule.tui.pager import Pager

_HINT_SECONDS = 2.5
_DOT = Text(" · ", MUTED)
_PERMS = {"ask": MUTED, "auto": "green", "allow": ln.WARNING, "yolo": "bold red"}


class StatusLine(Pager):
    def __init__(self) -> None:
        super().__init__(self._lines, id="status")
        self.sandbox: str | None = None
        """Empty if there is none, and None until that is known."""
        self._session: Session | None = None
        self._hint = ""
        self._hint_ends = 0.0
        self._stamp = -1
        self._used = 0

    @property
    def hint(self) -> str:
        return self._hint if time.monotonic() < self._hint_ends else ""

    def flash(self, hint: str) -> None:
        self._hint, self._hint_ends = hint, time.monotonic() + _HINT_SECONDS
        self.redraw()
        self.set_timer(_HINT_SECONDS + 0.05, self.redraw)

    def attach(self, session: Session) -> None:
        self._session, self._stamp, self._used = session, -1, 0

    def _lines(self, width: int) -> ln.Lines:
        session = self._session
        if self.hint or session is None:
            return [ln.clip(row(self.hint or "Starting…", ln.ACCENT), width)]
        # Sizing the tools waits for the skills, and streamed text does not change the size.
        state = session.state()
        stamp = len(state.prompts) + state.usage.input_tokens
        if stamp != self._stamp and state.turns and session.started().done():
            self._stamp, self._used = stamp, session.window_used()
        return [status_line(state, self._used, self.sandbox, width)]


def status_line(state: SessionState, used: int, sandbox: str | None, width: int) -> Text:
    """On a narrow line, parts lose the words that name them. The model's name is cut last."""
    name = state.model.name.rpartition("/")[2]
    for label, words, with_gate in (
        (state.model.name, 2, True),
        (name, 2, True),
        (name, 1, True),
        (name, 0, True),
        (name, 0, state.spec.gate != 2),
        (name, -1, state.spec.gate != 2),
    ):
        usage, right = _usage(state, used, words), _guards(state, sandbox, words, with_gate)
        left = _DOT.join([row(label), usage])
        if left.cell_len + right.cell_len + 2 <= width:
            return ln.spread(left, right, width)
    right = ln.clip(right, width // 2)
    room = width - right.cell_len - usage.cell_len - 5
    return ln.spread(_DOT.join([ln.clip(row(name), max(room, 8)), usage]), right, width)


def _usage(state: SessionState, used: int, words: int) -> Text:
    window, usage = state.model.window, state.usage
    share = min(used / window, 1)
    filled = f"{'context ' * (words > 0)}{share:.0%} of {ln.short(window)}"
    tokens = (
        f"{'tokens ' * (words > 1)}↑{ln.short(usage.input_tokens)} ↓{ln.short(usage.output_tokens)}"
    )
    parts = [Text(filled, ln.WARNING if share > 0.8 else MUTED), Text(tokens, MUTED)]
    if effort := state.spec.effort:
        parts.insert(0, Text(f"{'effort ' * (words > 0)}{effort}", MUTED))
    if usage.cost_usd:
        if words < 0:
            parts.pop()  # The cost stands for the tokens.
        parts.append(Text(dollars(usage.cost_usd), MUTED))
    return _DOT.join(parts)


def _guards(state: SessionState, sandbox: str | None, words: int, with_gate: bool) -> Text:
    perms = state.spec.perms
    parts = [Text(f"{'perms ' * (words > 0)}{perms}", _PERMS[perms])]
    if with_gate:
        parts.append(Text(f"gate {state.spec.gate}", MUTED))
    if sandbox:
        parts.append(Text(f"{'sandbox ' * (words > 1)}{sandbox}", MUTED))
    elif sandbox is not None:
        parts.append(Text("no sandbox", ln.WARNING))
    # The rule above names the plan mode.
    others = (it.text for it in state.statuses if it.text and it.key != PLAN_STATUS)
    return _DOT.join([*parts, *(row(text, MUTED) for text in others)])
