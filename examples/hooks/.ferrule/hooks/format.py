"""Formats the file that was just written: Python with ruff, JSON with the standard library."""

import json
import subprocess
import sys
from pathlib import Path

path = Path(json.load(sys.stdin)["tool_input"]["path"]).absolute()
if path.suffix == ".py" and path.is_file():
    subprocess.run(["ruff", "format", "--quiet", "--no-cache", path], check=True)
elif path.suffix == ".json" and path.is_file():
    value = json.loads(path.read_bytes())
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
