"""The keys, as `?` lists them."""

from ferrule.contracts.blocks import TableBlock

KEYS = TableBlock(
    ("Key", "Does"),
    (
        ("enter", "Sends. During a turn, steers it"),
        ("ctrl+j, shift+enter", "New line. So does \\ before enter"),
        ("tab", "Completes, or moves to a question and back"),
        ("shift+tab", "Switches between ask, auto and plan"),
        ("up, down", "Earlier prompts. Up takes back a waiting one"),
        ("ctrl+r", "Searches earlier prompts"),
        ("ctrl+g", "Opens $EDITOR, as does ctrl+x ctrl+e"),
        ("esc", "Interrupts. Twice when idle: rewinds"),
        ("ctrl+o", "Unfolds or folds all output. A click: one entry"),
        ("pgup, pgdn", "Scrolls, as does the wheel. ctrl+end goes to the end"),
        ("drag", "Selects and copies. /copy takes the last reply"),
        ("ctrl+z", "Suspends. ctrl+_ undoes an edit"),
        ("ctrl+c", "Clears the editor, or interrupts. Twice: quits"),
        ("ctrl+d", "Quits, if the editor is empty"),
    ),
)
