"""The optional libraries, which lack a wheel on some systems. Each serves one feature."""

import shlex
import sys
from importlib.util import find_spec
from typing import NamedTuple


class Extra(NamedTuple):
    module: str
    requirement: str
    feature: str

    def why_missing(self) -> str:
        """Sentences that name the library and the command that adds it. Empty if it is here."""
        if find_spec(self.module):
            return ""
        # `uv tool install` makes an environment without pip.
        pip = [sys.executable, "-m", "pip", "install"]
        installer = pip if find_spec("pip") else ["uv", "pip", "install", "-p", sys.executable]
        command = shlex.join([*installer, "--only-binary", ":all:", self.requirement])
        return (
            f"{self.feature} needs {self.module}, which is not installed. "
            f"If it has a wheel for this system, `{command}` adds it."
        )


EMBEDDED = Extra("xllamacpp", "xllamacpp==2026.10.11549", "The embedded model")
MEANING = Extra("onnxruntime", "onnxruntime>=1.32", "Search by meaning")
RE2 = Extra("re2", "google-re2>=1.1", "Matching patterns in linear time")
ALL = (EMBEDDED, MEANING, RE2)
