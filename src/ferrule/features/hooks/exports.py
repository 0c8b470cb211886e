"""`CLAUDE_ENV_FILE`: a SessionStart hook writes shell lines there to set commands' variables."""

from pathlib import Path

from ferrule.contracts.extension import SessionContext
from ferrule.contracts.text import one_line
from ferrule.system.spawner import Access, Spawner, SpawnError

_SECONDS = 30
_BEFORE_AND_AFTER = 'env -0; printf "\\0"; set -a; . "$0" >&2; env -0'
_SHELLS_OWN = ("_", "PWD", "OLDPWD", "SHLVL")


def env_file(session: SessionContext) -> Path:
    return session.scratch / "hook-env" / "exports.sh"


async def take_exports(session: SessionContext, spawner: Spawner) -> None:
    """Runs the file once, in the sandbox, and keeps each variable that it has changed."""
    file = env_file(session)
    if not file.is_file():
        return
    try:
        if file.stat().st_size:
            argv = ["bash", "-c", _BEFORE_AND_AFTER, str(file)]
            access = Access(read=(file.parent,), ruled=False)
            done = await spawner.run(argv, timeout=_SECONDS, access=access, env=spawner.exported)
            before, _, after = done.stdout.partition("\0\0")
            changed = (it.partition("=") for it in set(after.split("\0")) - set(before.split("\0")))
            new = {name: value for name, _, value in changed if name and name not in _SHELLS_OWN}
            spawner.exported = {**spawner.exported, **new}
            if done.code != 0 or not after or (done.stderr and not new):
                session.notify(f"CLAUDE_ENV_FILE has set nothing: {one_line(done.stderr, 300)}")
    except SpawnError as error:
        session.notify(f"CLAUDE_ENV_FILE has set nothing: {error}")
    file.unlink()
