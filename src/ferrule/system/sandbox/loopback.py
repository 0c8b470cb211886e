"""A network that holds only loopback, and that a session's commands share."""

import os
import shutil
import subprocess
import threading

from ferrule.system.processes.environment import SYSTEM_PATH

_SECONDS = 10
_WHOLE_SYSTEM = ("--ro-bind", "/", "/")


class Loopback:
    """Bubblewrap makes the namespace, open descriptors keep it, and `nsenter` enters it."""

    def __init__(self, bwrap: str) -> None:
        self.descriptors: list[int] = []
        """A child must inherit these."""
        self.entry: list[str] = []
        """The words that go before a child's own."""
        self._bwrap = bwrap
        self._fault: str | None = None
        self._turn = threading.Lock()

    def start(self) -> str:
        """Why it cannot be had, or nothing. It blocks the first time."""
        with self._turn:
            if self._fault is None:
                try:
                    self._start()
                    self._fault = ""
                except (OSError, ValueError, subprocess.SubprocessError) as error:
                    self._fault = f"commands cannot share a loopback ({error})"
            return self._fault

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())

    def _start(self) -> None:
        if not (nsenter := shutil.which("nsenter", path=os.pathsep.join(SYSTEM_PATH))):
            raise OSError("nsenter, of util-linux, is not installed")
        kinds = ("net", "user") if os.geteuid() else ("net",)
        with subprocess.Popen(
            [self._bwrap, "--unshare-net", *_WHOLE_SYSTEM, "/bin/sh", "-c", "echo $$; read -r _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            cwd="/",
        ) as holder:
            assert holder.stdout
            pid = int(holder.stdout.readline())
            self.descriptors += [os.open(f"/proc/{pid}/ns/{it}", os.O_RDONLY) for it in kinds]
        pairs = zip(kinds, self.descriptors, strict=True)
        options = [f"--{kind}=/proc/self/fd/{number}" for kind, number in pairs]
        self.entry = [nsenter, *options, "--preserve-credentials", "--"]
        done = subprocess.run(
            [*self.entry, self._bwrap, "--unshare-pid", *_WHOLE_SYSTEM, "/bin/sh", "-c", ":"],
            input=b"",
            capture_output=True,
            env={},
            timeout=_SECONDS,
            pass_fds=self.descriptors,
        )
        if done.returncode:
            raise OSError(done.stderr.decode(errors="replace").strip())
