"""The files that file managers, editors and Python leave in a folder. They are no change to it."""

import re

_LITTER = (
    r"(?i)(^|/)(__pycache__/|__MACOSX/|\.(pytest|mypy|ruff)_cache/|"
    r"(\.DS_Store|\._[^/]*|\.localized|Icon\r|(eh)?thumbs\.db|desktop\.ini|\.directory"
    r"|\.[^/]+\.sw[op]|[^/]+~)$)"
)


def is_litter(name: str) -> bool:
    """`name` is a file's path from the folder that is being compared."""
    return re.search(_LITTER, name) is not None
