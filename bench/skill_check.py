"""Counts what `ferrule skills check` finds in published collections, and prints each finding.

    python bench/skill_check.py FOLDER...

Whether a finding is a false alarm has to be judged by reading the line that it names.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

for folder in map(Path, sys.argv[1:]):
    command = [sys.executable, "-m", "ferrule", "--bare", "skills", "check", folder, "--json"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    print(*(f"{it['rule']}: {it['warning']}" for it in found), sep="\n")
    skills, flagged = len(list(folder.rglob("SKILL.md"))), len({it["path"] for it in found})
    rules = dict(Counter(it["rule"] for it in found))
    print(f"{folder.name}: {skills} skills, {len(found)} findings in {flagged} files: {rules}\n")
