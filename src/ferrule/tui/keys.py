"""The keys, as `?` lists them."""

from ferrule.contracts.blocks import TableBlock

KEYS = TableBlock(
    ("Key", "Does"),
    (
        ("enter", "Sends. During a turn, steers it"),
        ("ctrl+j, shift+enter", "New line. So does \\ before enter"),
        ("tab", "Completes, or moves to a question and back"),
        ("up, down", "Earlier prompts"),
        ("esc", "Interrupts"),
        ("ctrl+o", "Unfolds or folds all output. A click: one entry"),
        ("pgup, pgdn", "Scrolls, as does the wheel. ctrl+end goes to the end"),
        ("drag", "Selects and copies"),
        ("ctrl+r", "Copies the last reply as Markdown"),
        ("ctrl+c", "Clears the editor, or interrupts. Twice: quits"),
        ("ctrl+d", "Quits, if the editor is empty"),
    ),
)
