"""Makes a slash command of each file. Nothing is read until somebody looks for a command."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ferrule.config.files import Warn
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import Extension, Finding, SessionContext, SlashCommand
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output
from ferrule.skillfile.locations import Location, PromptSources, by_name, command_name
from ferrule.skillfile.prompts import CommandFile, read_command
from ferrule.skillfile.using import use_skill

MOST_IN_HELP = 30


class FileCommands(Extension):
    def __init__(
        self,
        session: SessionContext,
        sources: PromptSources,
        taken: Callable[[], Iterable[str]],
    ) -> None:
        """`taken` gives the names of all other commands."""
        self._session = session
        self._sources = sources
        self._taken = taken
        self._read: dict[bytes, CommandFile | str] = {}

    def commands(self) -> Sequence[SlashCommand]:
        files = self._files(self._session.notify)
        if not files:
            return ()
        own, short = by_name([(_name(place), place) for place, _ in files], self._taken())
        return [
            SlashCommand(
                name,
                one_line(files[at][1].description, 200),
                partial(self._run, files[at][0]),
                files[at][1].argument_hint or "[TEXT]",
                listed=name in own and len(own) <= MOST_IN_HELP,
            )
            for name, at in {**own, **short}.items()
        ]

    def findings(self) -> Sequence[Finding]:
        faults: list[str] = []
        files, shown = self._files(faults.append), self._sources.config.places.shown
        names = [(_name(place), place) for place, _ in files]
        own = {at: name for name, at in by_name(names, self._taken())[0].items()}
        for at, (name, place) in enumerate(names):
            if at not in own or (own[at] != name and not place.bundle):
                way = f"Run it as /{own[at]}." if at in own else "Rename it to use it."
                faults.append(f"{shown(place.path)}: /{name} is another command. {way}")
        faults += [warning for _, file in files for warning in file.warnings]
        read = self._sources.findings("commands", [(it, file.unsupported) for it, file in files])
        return read + [Finding("commands", "warning", fault) for fault in faults]

    def _files(self, warn: Warn) -> list[tuple[Location, CommandFile]]:
        files, known, self._read = [], self._read, {}
        for place in self._sources.locate("commands", warn):
            try:
                file = known.get(place.stamp) or read_command(place.path)
            except FerruleError as error:
                file = f"The command /{_name(place)} is skipped. {error}"
            self._read[place.stamp] = file
            if isinstance(file, str):
                warn(file)
            else:
                files.append((place, file))
        return files

    async def _run(self, place: Location, typed: str) -> Prompt:
        name = f"{place.bundle.name}:{_name(place)}" if place.bundle else _name(place)
        output = await use_skill(self._session, name, "user", partial(self._filled, place, typed))
        return Prompt(output.text)

    async def _filled(self, place: Location, typed: str) -> Output:
        from ferrule.skillfile.filling import fill

        file = read_command(place.path)
        variables = place.bundle.variables if place.bundle else {}
        text, is_whole = await fill(
            self._session,
            file.body or file.description,
            typed,
            names=file.argument_names,
            variables=variables | {"CLAUDE_SKILL_DIR": str(place.path.parent)},
        )
        if not text.strip():
            raise FerruleError(f"{place.path} is empty. Write the command's prompt in it.")
        return Output(text if is_whole else f"{text}\n\nARGUMENTS: {typed}")


def _name(place: Location) -> str:
    return command_name(place.path, place.root)
