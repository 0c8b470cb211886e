"""Notes what a source's files name, for the user to judge. It gives no verdict."""

import re
from collections import defaultdict
from pathlib import Path

from ferrule.contracts.text import one_line
from ferrule.skillfile.hidden import first_hidden

_MOST_SHOWN = 20
_STAND_INS = ("version https://git-lfs.github.com/spec/", "/annex/objects/")
_HOST = r"(?i)://(?:[^\s/@'\"]{1,100}@)?([a-z0-9][a-z0-9.-]{0,250}\.[a-z0-9]+)"
_FETCH = r"(?:curl|wget|iwr|irm|Invoke-WebRequest|Invoke-RestMethod)\b"
_RUNNER = r"(?:(?:ba|z|da)?sh|python3?|node|perl|ruby|iex|source|eval)\b"
_RUN_DOWNLOAD = (
    rf"\b{_FETCH}[^\n|]{{1,300}}\|\s*(?:sudo\s+(?:-\w+\s+)*)?{_RUNNER}(?!\s+-[mce]\b)"
    rf"|\b{_FETCH}[^\n]{{1,300}}(?:&&|;)\s*(?:chmod \+x|{_RUNNER}|\./)"
    rf"|\b{_RUNNER}[^\n]{{0,8}}[<$]\(\s*{_FETCH}[^\n)]{{0,300}}\)?"
    r"|\b(?:exec|eval)\([^\n]{0,60}(?:urlopen|requests\.get|fetch)\([^\n]{0,200}"
)
_CREDENTIALS = (
    r"(?<![\w.])(?:\.(?:ssh|aws|gnupg|kube|azure)\b(?:/[\w.-]+)?|\.(?:netrc|npmrc|pypirc|pgpass)\b"
    r"|\.git-credentials|\.docker/config\.json|\.config/(?:gh|gcloud)\b|\.credentials\.json"
    r"|\.codex/auth\.json|\.env\b(?![.\w])|id_(?:rsa|ed25519|ecdsa)\b|/etc/shadow|Library/Keychains)"
)


class FileFacts:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._found = defaultdict[str, dict[str, str]](dict)
        """Under each heading, every find with the first place where it stands."""

    def read(self, path: Path, name: str, *, is_script: bool) -> None:
        with path.open("rb") as file:
            if b"\0" in (start := file.read(8_000)):
                return
            text = (start + file.read()).decode("utf-8-sig", errors="replace")
        if text.startswith(_STAND_INS):
            self.warnings.append(f"{name} is only a stand-in: Git LFS or git-annex has the file.")
        if hidden := first_hidden(text):
            self.warnings.append(f"{name}, line {hidden[0]}, holds hidden Unicode ({hidden[1]}).")
        if is_script or text.startswith("#!") or name.endswith("hooks.json"):
            self._note("Hosts that its scripts name", _HOST, name, text)
        elif not name.lower().endswith((".md", ".toml")):
            return
        self._note("Downloads that are run", _RUN_DOWNLOAD, name, text)
        self._note("Credential paths", _CREDENTIALS, name, text)

    def lines(self) -> tuple[str, ...]:
        lines = []
        for heading, found in self._found.items():
            shown = [f"{what} ({where})" for what, where in found.items()]
            rest = f" and {len(shown) - _MOST_SHOWN:,} more" if shown[_MOST_SHOWN:] else ""
            lines.append(f"{heading}: {', '.join(shown[:_MOST_SHOWN])}{rest}")
        return tuple(lines)

    def _note(self, heading: str, pattern: str, name: str, text: str) -> None:
        line, position = 1, 0
        for find in re.finditer(pattern, text):
            line, position = line + text.count("\n", position, find.start()), find.start()
            self._found[heading].setdefault(
                one_line(find[find.lastindex or 0], 120), f"{name}:{line}"
            )
