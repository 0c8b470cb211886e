"""Blocks commands that throw away git history or uncommitted work."""

import json
import re
import sys

command = json.load(sys.stdin)["tool_input"]["command"]
if re.search(r"\bgit\b.*\b(push\b.* (-f|--force)\b|reset --hard|clean -\w*f)", command):
    print("That command can destroy work. Ask the user to run it.", file=sys.stderr)
    sys.exit(2)
