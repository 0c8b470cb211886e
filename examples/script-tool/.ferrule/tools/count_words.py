import json
import re
import sys
from collections import Counter
from pathlib import Path

arguments = json.load(sys.stdin)
try:
    text = Path(arguments["path"]).read_text(encoding="utf-8-sig")
except (OSError, UnicodeDecodeError) as error:
    sys.exit(str(error))
words = re.findall(r"\w+", text.lower())
print(f"{len(words)} words")
for word, times in Counter(words).most_common(arguments.get("top", 3)):
    print(f"{word}: {times}")
