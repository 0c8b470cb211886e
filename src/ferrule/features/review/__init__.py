"""`/review`: the model looks for faults in a change."""

from collections.abc import Sequence

from ferrule.contracts.extension import Extension, SlashCommand
from ferrule.contracts.operations import Prompt

_UNCOMMITTED = (
    "the uncommitted changes, staged, unstaged and untracked. If there are none, review this "
    "branch against the default branch. Outside git, review what this conversation changed"
)
_HOW = (
    "Read the diff, then enough of the code around it to be sure. Change no file. Report only "
    "faults that the change brings in: wrong results, lost data, security holes, broken callers, "
    "missing tests. Put the gravest first, each with its file and line, the case in which it "
    "fails, and a fix. If you find none, say so."
)


class Review(Extension):
    def commands(self) -> Sequence[SlashCommand]:
        text = "Have the model review the uncommitted changes, or what you name"
        return (SlashCommand("review", text, self._review, "[WHAT]", gives_way=True),)

    async def _review(self, what: str) -> Prompt:
        asked = f"\n\nThe user's words, which may name something else to review: {what}"
        return Prompt(f"Review {_UNCOMMITTED}. {_HOW}{asked if what else ''}")
