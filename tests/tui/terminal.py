"""The real command in a real terminal: a tmux server with a socket of its own."""

import io
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from tests.support.needs import program
from tests.support.user import FERRULE


def _theme(colours):
    background, foreground, *sixteen = (tuple(bytes.fromhex(it)) for it in colours.split())
    return TerminalTheme(background, foreground, sixteen[:8], sixteen[8:] * 8)


DARK = _theme("1e2127 d7dae0 1e2127 e06c75 98c379 e5c07b 61afef c678dd 56b6c2 d7dae0 5c6370")
LIGHT = _theme("fafafa 2a2c33 2a2c33 d0342c 3f8a3e a06b00 2f5af3 a626a4 0b7fa8 bbbbbb a0a1a7")


class Terminal:
    def __init__(self, user, *args, size=(80, 24), env=None, command=FERRULE):
        self._folder = Path(tempfile.mkdtemp(prefix="tmux"))
        self._width = size[0]
        variables = user.environment({"TERM": "xterm-256color", **(env or {})})
        line = shlex.join(
            ["env", "-i", *(f"{k}={v}" for k, v in variables.items()), command, *args]
        )
        folder = shlex.quote(str(self._folder))
        script = (
            f'stty -g >{folder}/before; sh -c \'echo $$ >"$0"; exec "$@"\' {folder}/pid {line}; '
            f'status=$?; stty -g >{folder}/after; echo "exit $status."; exec cat'
        )
        shape = ["-x", size[0], "-y", size[1], "-c", user.workspace]
        self.tmux("-f", "/dev/null", "new-session", "-d", *shape, "sh", "-c", script)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.tmux("kill-server")
        shutil.rmtree(self._folder, ignore_errors=True)

    def tmux(self, *args, input=None):
        argv = [program("tmux"), "-u", "-S", self._folder / "socket", *map(str, args)]
        return subprocess.run(argv, input=input, capture_output=True, text=True, check=True).stdout

    @property
    def pid(self):
        return int((self._folder / "pid").read_text())

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p")

    @property
    def restored(self):
        modes = "#{alternate_on}#{mouse_any_flag}#{cursor_flag}"
        before, after = ((self._folder / name).read_text() for name in ("before", "after"))
        return before == after and self.tmux("display-message", "-p", modes).strip() == "001"

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def send(self, text):
        self.type(text + "\r")

    def paste(self, text):
        self.tmux("load-buffer", "-", input=text)
        self.tmux("paste-buffer", "-p")

    def sees(self, text, seconds=40):
        deadline = time.monotonic() + seconds
        while text not in (screen := self.screen):
            assert time.monotonic() < deadline, f"{text!r} never showed on:\n{screen}"
            time.sleep(0.02)
        return screen

    def svg(self, theme=DARK, title="ferrule"):
        console = Console(record=True, width=self._width, file=io.StringIO())
        cells = self.tmux("capture-pane", "-p", "-e").removesuffix("\n")
        console.print(Text.from_ansi(cells), no_wrap=True, crop=True)
        picture = console.export_svg(title=title, theme=theme, unique_id="terminal")
        # Rich would load its font from another host, and name its makers' site.
        picture = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", picture, flags=re.DOTALL)
        return picture.replace("Fira Code", "Menlo, DejaVu Sans Mono")
