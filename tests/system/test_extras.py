"""An optional library is installed when its feature is first used."""

import subprocess
import sys

from tests.catalog.registries import wheel
from tests.support.user import REPOSITORY

PROGRAM = """
import os
from ferrule.system.extras import Extra
print(Extra("lib", "lib==2.0", "Mending").install(os.environ))
print(repr(Extra("lib", "lib==1.0", "Mending").install(os.environ)), __import__("lib").NAME)
"""


def test_a_wheel_is_added_and_a_missing_one_is_named(user, tmp_path):
    target = tmp_path / "libraries"
    target.mkdir()
    env = user.env | wheel(tmp_path / "wheels", "lib", "1.0")
    env |= {"PIP_TARGET": str(target), "PYTHONPATH": f"{target}:{REPOSITORY}/src"}
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=env, text=True)
    assert "Mending needs lib" in printed and "No matching distribution" in printed
    assert printed.endswith("'' lib-1-0\n")
