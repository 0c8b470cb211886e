"""Has the model put its answer into words, and checks what code can check about them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from ferrule.contracts.text import one_line
from ferrule.features.guided import questions
from ferrule.features.guided.desk import NotDone, TurnMaterial
from ferrule.features.guided.figures import figures_of, table_in, worked_out
from ferrule.features.guided.questions import choose
from ferrule.features.guided.stage import GuidedStage

_BRIEFLY = "Answer briefly{}, in the language of the request. Begin with the fact that decides it."
_AGAIN = "Answer in one sentence, in the same language as this request: {}"


class Answers:
    def __init__(self, stage: GuidedStage, desk: TurnMaterial) -> None:
        self._stage = stage
        self._desk = desk

    async def write(self, *, counts: bool) -> str:
        """With `counts`, the model is given figures that code has worked out."""
        desk = self._desk
        material = list(desk.results or (await self._figures() if counts else self._shown()))
        instruction = _BRIEFLY.format(" from the above" if material else "")
        text, is_whole = await desk.write(material, instruction, tokens=500, shown=True)
        if _has_foreign_script(text, [desk.task, *material]):
            self._stage.take_back_shown()
            text, is_whole = await desk.write(material, _AGAIN.format(desk.brief), tokens=500)
            if _has_foreign_script(text, [desk.task, *material]) and material:
                text, is_whole = material[-1], True
        return text if is_whole else f"{text} […]"

    def _shown(self) -> Iterator[str]:
        """Beside a table stand its totals, in case the request was taken for a plain question."""
        desk = self._desk
        for path, text in desk.files.texts.items():
            yield from desk.shown([path])
            if path not in desk.files.partly_read and table_in(text):
                facts = figures_of(desk.task_without_names, text)
                yield from [f"Exact figures for {path}:\n" + "\n".join(facts)] * (len(facts) > 1)

    async def _figures(self) -> list[str]:
        desk, material = self._desk, list[str]()
        for path, text in desk.files.texts.items():
            if path in desk.files.partly_read:
                raise NotDone(f"{path} is too long for me to count. Ask for a command that does.")
            facts = "\n".join(figures_of(desk.task_without_names, text))
            # Shown a table, the model would count for itself.
            material += [] if table_in(text) else desk.shown([path])
            material.append(f"Exact figures for {path}:\n{facts}")
        if not material and len(re.findall(r"\d+(?:[.,]\d+)*", desk.task)) > 1:
            instruction = "Give the calculation as one Python expression, with only numbers."
            written, _ = await desk.write(
                [], instruction, tokens=60, start="```python\n", stop="\n"
            )
            expression = re.sub(r"^\w+ *= *|^print", "", written.strip("` "))
            if value := worked_out(expression):
                material.append(f"Exact result: {expression} = {value}")
        return material

    async def claims_a_deed(self, text: str) -> bool:
        verdict = await choose(self._stage, questions.CLAIM, one_line(text, 400), ("yes", "no"))
        return verdict == "yes"


def _has_foreign_script(text: str, sources: Sequence[str]) -> bool:
    """Whether much of a text is in a writing system that none of its sources uses."""
    known = {"LATIN", *map(_script, set("".join(sources)))}
    scripts = [_script(it) for it in text if it.isalpha()]
    return sum(it not in known for it in scripts) > len(scripts) / 3


def _script(character: str) -> str:
    name = unicodedata.name(character, "").partition(" ")[0]
    return "CJK" if name.startswith(("HIRAGANA", "KATAKANA")) else name
