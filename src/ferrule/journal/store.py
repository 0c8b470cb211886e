"""Finding, listing, searching, renaming, copying and deleting stored sessions."""

import itertools
import mmap
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import Conflict, FerruleError, NotFound
from ferrule.contracts.operations import UNSHOWN
from ferrule.contracts.text import encodable, one_line
from ferrule.journal.file import NAME, VERSION, Journal, lock_folder, read_journal
from ferrule.system.disk.files import write_atomic

_HEAD_RECORDS = 200
_CHILDREN = "subagents"
_LONGEST_TITLE = 80


class SessionSummary(msgspec.Struct, frozen=True):
    id: str
    title: str
    """Its given name, or the start of the first prompt, or else of the first command."""
    updated: float
    workspace: str
    source: str
    """Who sent the first prompt."""


class _Head(msgspec.Struct):
    """What the first records say."""

    parent: str = ""
    prompt: str = ""
    command: str = ""
    source: str = "user"


class SessionStore:
    """One project's sessions, each a folder with a journal, saved output and its subagents."""

    def __init__(self, state: Path, project_key: str, workspace: Path) -> None:
        self._folder = state / "sessions" / project_key
        self._workspace = workspace

    def new(self, parent: Path | None = None) -> Path:
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
        return (parent / _CHILDREN if parent else self._folder) / name

    def has(self, session_id: str) -> bool:
        return any(path.parent.name == session_id for path in self._journals())

    def find(self, wanted: str) -> Path:
        """A session's folder, by its id or an unambiguous start or end of it.

        A whole id also finds a subagent's, or that of a workspace that has been renamed.
        """
        folders = [path.parent for path in self._journals()]
        matches = [folder for folder in folders if folder.name == wanted] or [
            folder
            for folder in folders
            if wanted and (folder.name.startswith(wanted) or folder.name.endswith(wanted))
        ]
        if len(matches) > 1:
            raise FerruleError(f"{len(matches)} sessions match {wanted!r}. Give the whole id.")
        if matches:
            return matches[0]
        for path in self._folder.glob(f"*/{_CHILDREN}/*/{NAME}"):
            if path.parent.name == wanted:
                return path.parent
        for path in self._folder.parent.glob(f"*/*/{NAME}"):
            if path.parent.name == wanted:
                *_, opened = (it for it in read_journal(path)[0] if isinstance(it, ev.Opened))
                if not Path(where := opened.workspace).is_dir():
                    return path.parent
                raise NotFound(
                    f"Session {wanted} belongs to {where}. Open it there{Fix('workspace')}."
                )
        raise NotFound(f"There is no session {wanted!r}. {Fix('sessions')} shows them.")

    def latest(self) -> Path:
        """The newest session that a person started. One whose prompt was refused comes last."""
        empty = []
        for path in self._journals():
            head = _head(path)
            if head.source == "user" and not head.parent:
                if head.prompt or head.command:
                    return path.parent
                empty.append(path.parent)
        if empty:
            return empty[0]
        raise NotFound("This workspace has no session to continue. Leave out --continue.")

    def summaries(self) -> list[SessionSummary]:
        """Newest first. The gateway's records are no conversations, and are left out."""
        return [
            SessionSummary(
                path.parent.name,
                _given_title(path) or head.prompt or head.command,
                path.stat().st_mtime,
                str(self._workspace),
                head.source,
            )
            for path in self._journals()
            if not (head := _head(path)).parent and head.source != "gateway"
        ]

    def search(self, words: str) -> Iterator[tuple[SessionSummary, str]]:
        """The sessions that hold every word, in any case, each with its best line. Newest first."""
        wanted = words.casefold().split()
        for summary in self.summaries():
            events = read_journal(self._folder / summary.id / NAME)[0]
            lines = [line for event in events for line in _words_of(event).splitlines()]
            lines.append(summary.title)
            found = [{word for word in wanted if word in line.casefold()} for line in lines]
            if wanted and set().union(*found) == set(wanted):
                hits, line = max(zip(found, lines, strict=True), key=lambda it: len(it[0]))
                start = max(min(line.casefold().find(word) for word in hits) - 30, 0)
                yield summary, one_line(f"…{line[start:]}" if start else line, 120)

    def journal(self, wanted: str) -> Path:
        return self.find(wanted) / NAME

    def is_open(self, session_id: str) -> bool:
        """Whether any process is writing this session."""
        try:
            os.close(lock_folder(self.find(session_id)))
        except FerruleError as error:
            return isinstance(error, Conflict)
        return False

    def adopt(self, folder: Path) -> Path:
        """Brings the session of a renamed workspace here. Any other stays where it is."""
        if folder.is_relative_to(self._folder):
            return folder
        with _locked(folder):
            target = self._folder / folder.name
            self._copy(folder, target)
            for child in _old_children(folder):
                child.rename(self._folder / child.name)
            _remove(folder)
        return target

    def fork(self, folder: Path, warn: Callable[[str], None]) -> Path:
        """Copies a session, which may be open elsewhere, under a name of its own."""
        titles = {it.id: it.title for it in self.summaries()}
        old = re.sub(r"^Copy (\d+ )?of ", "", titles.get(folder.name) or folder.name)
        names = (f"Copy {it} of {old}" if it > 1 else f"Copy of {old}" for it in itertools.count(1))
        short = (one_line(it, _LONGEST_TITLE) for it in names)
        target = self.new()
        self._copy(folder, target)
        self.rename(target.name, next(it for it in short if it not in titles.values()), str, warn)
        return target

    def rename(
        self, wanted: str, title: str, redact: Callable[[str], str], warn: Callable[[str], None]
    ) -> str:
        """For a session that is not open. It keeps its place in listings."""
        folder, event = self.find(wanted), renamed(redact(title))
        if self.is_open(folder.name):
            raise Conflict(f"Session {folder.name} is open elsewhere. Use /rename there.")
        with closing(Journal(folder, redact)) as journal:
            before, past = journal.path.stat(), journal.recover(warn)
            opened = [it for it in past if isinstance(it, ev.Opened)][-1:]
            new: list[ev.Event] = [
                replace(it, version=VERSION) for it in opened if it.version < VERSION
            ]
            new.append(event)
            last, now = max((it.id for it in past), default=0), round(time.time(), 3)
            journal.append(*(replace(it, id=at, time=now) for at, it in enumerate(new, last + 1)))
            os.utime(journal.path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return event.title

    def delete(self, wanted: str) -> str:
        folder = self.find(wanted)
        with _locked(folder):
            for child in _old_children(folder):
                _remove(child)
            _remove(folder)
        return folder.name

    def _copy(self, folder: Path, target: Path) -> None:
        """The journal comes last, since it is what makes a folder a session."""
        import shutil

        journal = (folder / NAME).read_bytes()
        old, new = (msgspec.json.encode(f"{it}/")[1:-1] for it in (folder, target))

        def skipped(parent: str, _: object) -> list[str]:
            return [NAME] if Path(parent) == folder else []

        shutil.copytree(folder, target, symlinks=True, ignore=skipped)
        # Results name the files that hold their saved output.
        write_atomic(target / NAME, journal.replace(old, new), private=True)

    def _journals(self) -> list[Path]:
        paths = self._folder.glob(f"*/{NAME}")
        return sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True)


def renamed(title: str) -> ev.Renamed:
    name = " ".join(encodable(title).split())
    if not 0 < len(name) <= _LONGEST_TITLE:
        raise FerruleError(f"A session's name has 1 to {_LONGEST_TITLE} characters.")
    return ev.Renamed(name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = lock_folder(folder)
    try:
        yield
    finally:
        os.close(lock)


def _remove(folder: Path) -> None:
    import shutil

    shutil.rmtree(folder)


def _old_children(folder: Path) -> list[Path]:
    """Version 1 stored a subagent beside its parent."""
    paths = folder.parent.glob(f"*/{NAME}")
    return [path.parent for path in paths if _head(path).parent == folder.name]


def _head(path: Path) -> _Head:
    head = _Head()
    with path.open("rb") as file:
        for line in itertools.islice(file, _HEAD_RECORDS):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                match msgspec.json.decode(line, type=ev.Event):
                    case ev.Opened(parent=parent):
                        head.parent = parent
                    case ev.Shown(command=command, ref=ref) if ref != UNSHOWN:
                        head.command = head.command or one_line(command, 80)
                    case ev.Called(caller="command_line" | "gateway" as caller, tool=tool):
                        head.command, head.source = tool, caller
                        break
                    # After `/loop`, the first prompt is a schedule's, but a person began the chat.
                    case ev.Prompted(message=message) if (
                        message.source == "user" or not head.command
                    ):
                        head.prompt = one_line(message.text, 80) or "(an image)"
                        head.source = message.source
                        break
    return head


def _given_title(path: Path) -> str:
    """The newest one. It may be anywhere, so it is found without decoding the other records."""
    with (
        suppress(ValueError),  # An empty file, or a damaged record.
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if (start := data.rfind(b'\n{"type":"renamed"')) >= 0:
            data.seek(start + 1)
            return msgspec.json.decode(data.readline(), type=ev.Renamed).title
    return ""


def _words_of(event: ev.Event) -> str:
    match event:
        case ev.Prompted(message=message) | ev.Replied(message=message):
            return message.text
        case ev.ToolFinished():
            return event.title
        case ev.Shown():
            return event.command
    return ""
