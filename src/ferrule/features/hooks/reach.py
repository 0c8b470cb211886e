"""What a hook can read and write beyond the usual sandbox."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ferrule.config.named_scripts import shell_words
from ferrule.config.places import Places
from ferrule.skillfile.hook import Hook
from ferrule.system.disk.files import make_private
from ferrule.system.git.git_safety import text_of
from ferrule.system.protected import real
from ferrule.system.spawner import Access

_SCRIPT = r"\.(sh|bash|zsh|py|[mc]?js|ts|rb|pl)$"
_LOG = r"""(?:>>|\btee -a)\s*["']?((?:~|\$HOME|\$\{HOME\})["']?/[\w./-]+\.(?:log|jsonl|txt|csv))"""
_WRITES = r""">>|\btee\b|\bmkdir\b|\btouch\b|(append|write)File|write_text|open\(.*["'][aw]b?["']"""
_ELSEWHERE = r"~/|HOME|home(dir)?\(|\.claude/|dirname|__file__"


class Reach:
    def __init__(self, hook: Hook, places: Places, env: Mapping[str, str]) -> None:
        self._hook = hook
        self._places = places
        self._env = env

    def access(self) -> Access:
        hook, places = self._hook, self._places
        if hook.bundle:
            data = (make_private(hook.bundle.data),) if hook.bundle.data else ()
            return Access(read=(hook.bundle.root,), write=data, ruled=False, skills=False)
        if hook.folder:  # It may lie above the workspace, or in the main checkout.
            files = [] if hook.folder == places.workspace else [hook.folder]
        else:
            files = self._outside()
        if not hook.claude:
            return Access(read=tuple(files), ruled=False)
        closed = (real(places.home), real(places.config))
        scripts = (
            it
            for it in files
            if it.is_file() and (re.search(_SCRIPT, it.name) or os.access(it, os.X_OK))
        )
        folders = [
            folder
            for script in scripts
            for folder in (script.parent, real(script).parent)
            if not any(it.is_relative_to(real(folder)) for it in closed)
        ]
        private = (real(places.claude / name) for name in (".credentials.json", "projects"))
        return Access(
            read=(places.claude / "hooks", *files, *folders),
            write=tuple(self._logs()),
            hidden=tuple(path for path in private if path.exists()),
            ruled=False,
        )

    def may_write_elsewhere(self) -> bool:
        """A guess from its text, so that the limit can be named before it is met."""
        text = self._text() if self._hook.folder else re.sub(_LOG, "", self._text())
        return bool(re.search(_WRITES, text) and re.search(_ELSEWHERE, text))

    def _logs(self) -> Iterator[Path]:
        """The logs that one of the user's own hooks appends to. A mount needs them to exist."""
        for written in () if self._hook.folder else re.findall(_LOG, self._text()):
            log = self._path(re.sub("[\"']", "", written))
            if not any(map(real(log).is_relative_to, (self._places.config, self._places.state))):
                with suppress(OSError):
                    log.open("ab").close()
                    yield log

    def _text(self) -> str:
        scripts = (it for it in self._named() if re.search(_SCRIPT, it.name))
        return "\n".join([self._hook.command, *(self._hook.args or ()), *map(text_of, scripts)])

    def _outside(self) -> list[Path]:
        return [it for it in self._named() if not it.is_relative_to(self._places.workspace)]

    def _named(self) -> Iterator[Path]:
        hook = self._hook
        for word in shell_words(hook.command) if hook.args is None else (hook.command, *hook.args):
            if os.path.isfile(path := self._path(word)):  # noqa: PTH113 (any text may be a word)
                yield path

    def _path(self, word: str) -> Path:
        word = re.sub(r"^~(?=/)", "$HOME", word)
        word = re.sub(r"\$\{?(\w+)\}?", lambda name: self._env.get(name[1], name[0]), word)
        return Path(os.path.normpath((self._hook.folder or self._places.workspace) / word))
