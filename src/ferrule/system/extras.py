"""The optional libraries, which lack a wheel on some systems. Each serves one feature."""

import shlex
import subprocess
import sys
from collections.abc import Mapping
from importlib import invalidate_caches
from importlib.util import find_spec
from typing import NamedTuple

from ferrule.contracts.text import one_line


class Extra(NamedTuple):
    module: str
    requirement: str
    feature: str

    def why_missing(self) -> str:
        """Sentences that name the library and the command that adds it. Empty if it is here."""
        if find_spec(self.module):
            return ""
        return (
            f"{self.feature} needs {self.module}, which is not installed. "
            f"If it has a wheel for this system, `{shlex.join(self._command())}` adds it."
        )

    def install(self, env: Mapping[str, str]) -> str:
        """Adds its wheel beside Ferrule, if it is missing. Returns why that failed. It blocks."""
        if find_spec(self.module):
            return ""
        try:
            told = subprocess.run(
                self._command(), env=env, cwd="/", input=b"", capture_output=True, check=False
            ).stderr.decode(errors="replace")
        except OSError as error:
            told = str(error)
        invalidate_caches()
        missing = self.why_missing()
        return missing and f"{missing} That failed just now: {one_line(told.strip()[-300:], 300)}"

    def _command(self) -> list[str]:
        # `uv tool install` makes an environment without pip.
        pip = [sys.executable, "-m", "pip", "install"]
        installer = pip if find_spec("pip") else ["uv", "pip", "install", "-p", sys.executable]
        return [*installer, "--only-binary", ":all:", self.requirement]


EMBEDDED = Extra("xllamacpp", "xllamacpp==2026.10.11549", "The embedded model")
MEANING = Extra("onnxruntime", "onnxruntime>=1.32", "Search by meaning")
RE2 = Extra("re2", "google-re2>=1.1", "Matching patterns in linear time")
ALL = (EMBEDDED, MEANING, RE2)
