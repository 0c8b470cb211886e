"""The jobs that change or run something. Each gives a true report, or raises `NotDone`."""

import json
import re
import shlex
from collections.abc import Sequence
from pathlib import PurePath

from ferrule.contracts.blocks import diff_block
from ferrule.contracts.messages import ToolResult
from ferrule.contracts.recording import Recorder
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import ToolSpec
from ferrule.features.guided import questions
from ferrule.features.guided.anchors import Anchors
from ferrule.features.guided.desk import NotDone, TurnMaterial, flattened
from ferrule.features.guided.questions import choose
from ferrule.features.guided.rewrite import (
    WHOLE,
    Passage,
    edit_between,
    fenced,
    is_a_rewrite,
    merged,
    passage_for,
    repaired,
)
from ferrule.features.guided.stage import GuidedStage
from ferrule.system.processes.capture import shortened

_MOST_OUTPUT = 1_500
_REPAIRS = 6
_MOST_REPAIRED = 2_500
_STARTERS = {".py": "python3", ".sh": "bash", ".js": "node", ".rb": "ruby"}
_MOST_LISTED = 15


class GuidedJobs:
    def __init__(self, stage: GuidedStage, desk: TurnMaterial, recorder: Recorder) -> None:
        self._recorder = recorder
        self._stage = stage
        self._desk = desk
        self._texts = desk.files.texts

    async def change(self, path: str, *, adds: bool) -> str:
        old = self._texts[path].removesuffix("\n").split("\n")
        if adds and len(self._texts[path]) > WHOLE:
            new = [*old, *await self._addition(path, old)]
        else:
            passage = passage_for(self._desk.task_without_names, self._texts[path])
            new = await self._rewritten(path, passage, self._desk.results, adds=adds)
        if new == old:
            raise NotDone(f"I could not work out a change to {path}. It is as it was.")
        await self._edit(path, old, new)
        return _report(path, old, new)

    async def create(self, path: str) -> str:
        material = [*self._desk.shown(), *self._desk.results]
        instruction, lead = f"Show the text of the new file {path}.", f"{path} will hold:"
        if not (text := await self._desk.block(material, instruction, lead, 1_200)).strip():
            raise NotDone(f"I could not write the content of {path}, so I did not create it.")
        await self._call("write_file", path=path, content=f"{text}\n")
        self._texts[path] = f"{text}\n"
        return f"Created {path}:\n```\n{shortened(text, _MOST_OUTPUT)}\n```"

    async def command(self, purpose: str) -> str:
        """It starts the program that the request is about, if that is plain."""
        programs = [it for it in self._texts if PurePath(it).suffix in _STARTERS]
        begun = (
            f"{_STARTERS[PurePath(programs[0]).suffix]} {shlex.quote(programs[0])}"
            if len(programs) == 1
            else ""
        )
        listing = f"Files here: {', '.join(self._desk.files.paths[:_MOST_LISTED]) or 'none'}"
        rest, is_whole = await self._desk.write(
            [*self._desk.shown(programs), listing],
            f"Give the one bash command that {purpose}.",
            tokens=120,
            start=f"```bash\n{begun}",
            stop="\n",
        )
        rest = fenced(rest).partition("\n")[0].rstrip("` ").lstrip("`")
        is_afresh = rest[:1] not in ("", " ")
        command = (rest if is_afresh else begun + rest).strip().removeprefix("$ ")
        if not is_whole or not command:
            raise NotDone("I could not work out a command for that, so I ran nothing.")
        return command

    async def run(self, command: str, *, may_replace: bool) -> str:
        """Without `may_replace`, a command that replaces or removes any content is taken back."""
        mark = self._recorder.mark()
        result = await self._call("run_shell", may_fail=True, command=command)
        if not may_replace and (lost := await self._recorder.take_back_losses(mark)):
            raise NotDone(
                f"I ran `{command}`, but it replaced or removed text in {', '.join(lost[:5])}, "
                "which you had not asked for. I took that back, so the job is not done."
            )
        output = shortened(result.text, _MOST_OUTPUT)
        self._desk.results.append(f"The command `{command}` was run. Its output:\n{output}")
        return f"Ran `{command}`{', which failed' if result.is_error else ''}:\n```\n{output}\n```"

    async def repair(self, path: str, command: str, failure: ToolResult) -> str:
        """Tries rewrites until the command passes. If none does, the file is put back."""
        original = current = self._texts[path].removesuffix("\n").split("\n")
        passage = passage_for(
            f"{self._desk.task}\n{failure.text}", self._texts[path], _MOST_REPAIRED, 20
        )
        told = [f"`{command}` fails:\n```\n{shortened(failure.text, _MOST_OUTPUT // 2)}\n```"]
        tried = [original]
        for attempt in range(_REPAIRS):
            new = await self._repaired(path, passage, told, 0.9 if attempt else None)
            if new in tried:
                continue
            tried.append(new)
            await self._edit(path, current, current := new)
            if not (await self.test(command)).is_error:
                return f"{_report(path, original, new)}\n`{command}` now passes."
        if current != original:
            await self._edit(path, current, original)
        raise NotDone(f"I could not make `{command}` pass. {path} is as it was.")

    async def test(self, command: str) -> ToolResult:
        return await self._call("run_shell", may_fail=True, command=command)

    async def use(self, tool: ToolSpec) -> str:
        schema = json.dumps(tool.schema, ensure_ascii=False)
        about = f"The tool {tool.name}: {one_line(tool.description, 400)}\nIts arguments: {schema}"
        instruction = "Give the tool's arguments for this request. Reply with only a JSON object."
        reply, _ = await self._desk.write(
            [*self._desk.shown(), about], instruction, tokens=400, shape=tool.schema
        )
        try:
            arguments = dict(json.loads(fenced(reply)))
        except (ValueError, TypeError):
            raise NotDone(f"I could not work out how to call {tool.name}.") from None
        (result,) = await self._stage.call((tool.name, arguments))
        called = f"{tool.name} {json.dumps(arguments, ensure_ascii=False)}"
        if result.is_error:
            raise NotDone(f"I could not do that: {called} failed. {one_line(result.text, 500)}")
        output = shortened(result.text, _MOST_OUTPUT)
        self._desk.results.append(f"{called} returned:\n{flattened(output)}")
        return f"Called {called}:\n```\n{output}\n```"

    async def _addition(self, path: str, old: list[str]) -> list[str]:
        if path in self._desk.files.partly_read:
            raise NotDone(f"I could not add to {path}, which is too long for me. It is as it was.")
        ending = shortened("\n".join(old[-6:]), WHOLE)
        material = [*self._others(path), f"{path} ends with:\n```\n{ending}\n```"]
        instruction, lead = "Show only the new lines that go at its end.", "The new lines are:"
        text = await self._desk.block(material, instruction, lead, 600)
        new = text.split("\n") if text.strip() and path not in text else []
        while new and new[0] in old[-6:] and new[0].strip():
            del new[0]
        return new

    async def _rewritten(
        self, path: str, passage: Passage, results: Sequence[str], *, adds: bool
    ) -> list[str]:
        async def may_remove(line: str) -> bool:
            text = f"Request: {self._desk.brief}\nText: {one_line(line, 200)}"
            return await choose(self._stage, questions.REMOVAL, text, _NO_YES) == "yes"

        what = path if passage.is_whole else "part of the file"
        instruction = f"Show the {what} as it has to be now. Change nothing else."
        material = [*self._others(path), *results, _block(path, passage)]
        text = await self._desk.block(material, instruction, f"The updated {what}:", _room(passage))
        anchors, new = Anchors(self._desk.task_without_names), passage.lines
        if is_a_rewrite(passage, text, path):
            new = await merged(passage, text, anchors, None if adds else may_remove)
        # Asked to leave a line out, the model often copies it with the rest.
        if new == passage.lines and not adds and len(meant := anchors.meant(new)) == 1:
            return [it for it in new if it not in meant] if await may_remove(*meant) else new
        return new

    async def _repaired(
        self, path: str, passage: Passage, told: Sequence[str], temperature: float | None
    ) -> list[str]:
        instruction = (
            f"Say in one sentence which line of {path} is wrong and why. Then give the "
            "corrected code in one code block, without comments."
        )
        reply, _ = await self._desk.write(
            [_block(path, passage), *told],
            instruction,
            tokens=_room(passage),
            temperature=temperature,
            stop="\n```\n",
        )
        return repaired(passage, fenced(reply)) if "```" in reply else passage.lines

    def _others(self, path: str) -> list[str]:
        return list(self._desk.shown([it for it in self._texts if it != path]))

    async def _edit(self, path: str, old: list[str], new: list[str]) -> None:
        await self._call("edit_file", **edit_between(path, old, new))
        self._texts[path] = "\n".join([*new, ""])

    async def _call(self, name: str, /, *, may_fail: bool = False, **arguments: str) -> ToolResult:
        (result,) = await self._stage.call((name, arguments))
        if result.state == "denied" or (result.is_error and not may_fail):
            subject = arguments.get("path") or f"`{arguments['command']}`"
            verb = "run" if may_fail else "write"
            raise NotDone(f"I could not {verb} {subject}. {one_line(result.text, 500)}")
        return result


_NO_YES = ("no", "yes")


def _block(path: str, passage: Passage) -> str:
    return f"{path if passage.is_whole else f'Some lines of {path}'}:\n```\n{passage.text}\n```"


def _room(passage: Passage) -> int:
    return len(passage.text) // 2 + 300


def _report(path: str, old: list[str], new: list[str]) -> str:
    diff = diff_block(path, "\n".join(old), "\n".join(new)).diff
    lines = "\n".join(re.findall(r"(?m)^[-+].*", diff))
    return f"Changed {path}:\n```diff\n{shortened(lines, _MOST_OUTPUT)}\n```"
