"""Asks git for Ferrule's own needs. This git is not confined, so it may start no other program."""

import logging
import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ferrule.system.git.git_safety import reading_variables


class OwnGit:
    """Before a command that reads the work tree's files, check `git_safety.starts_program`."""

    def __init__(self, env: Mapping[str, str], repository: Path) -> None:
        self._env = {name: env[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in env}
        self._env |= reading_variables({})
        # It must not come from where a command can write.
        folders = map(os.path.realpath, env.get("PATH", os.defpath).split(os.pathsep))
        safe = [it for it in folders if not Path(it).is_relative_to(repository)]
        self._program = shutil.which("git", path=os.pathsep.join(safe))

    def output(
        self,
        folder: Path,
        *words: str,
        seconds: float = 20,
        given: str = "",
        env: Mapping[str, str] | None = None,
    ) -> str | None:
        """None if git is missing, fails or takes too long. It blocks."""
        if self._program is None:
            return None
        logging.getLogger(__name__).debug("running git %s in %s", words, folder)
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            done = subprocess.run(
                [self._program, "-c", "core.untrackedCache=false", *words],
                cwd=folder,
                env=self._env | dict(env or {}),
                input=os.fsencode(given),
                capture_output=True,
                timeout=seconds,
                check=True,
            )
            return os.fsdecode(done.stdout)
        return None

    def names(self, folder: Path, *words: str, given: str = "") -> list[str] | None:
        """For a command that was given `-z`."""
        text = self.output(folder, *words, given=given)
        return None if text is None else text.split("\0")[:-1]
