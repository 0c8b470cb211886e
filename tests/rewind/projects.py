"""Projects with all that can be lost in them, and a picture of one to compare with."""

import os
import stat
import subprocess
from pathlib import Path

from tests.support.user import turn, write
from tests.system.calls import git


def commit_all(folder, message="First"):
    git(folder, "init", "-q", "-b", "main", "--template=")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)


def large(path, megabytes=300):
    """Too large to copy. It is sparse, so it costs no time."""
    with write(path, f"start of {path.name}\n").open("r+b") as file:
        file.truncate(megabytes << 20)
    return path


async def work(session, model, *calls, answers=()):
    """One turn of these calls. Returns their results."""
    model.script(*calls, "Done.").new_conversation()
    events = await turn(session, "Go.", answers)
    assert events.end.stopped == "finished", events.end
    return model.requests[-1].results[-len(calls) :] if calls else []


def files_of(root):
    """Each path outside git's folders, with its mode and its content or target."""
    found = {}
    for top, folders, names in os.walk(root):
        folders[:] = [it for it in folders if it not in (".git", ".ferrule")]
        for path in (Path(top, it) for it in (*folders, *names)):
            status = path.lstat()
            if path.is_symlink():
                content = f"-> {path.readlink()}"
            elif stat.S_ISREG(status.st_mode):
                with path.open("rb") as file:
                    content = (file.read(4_096), status.st_size, status.st_nlink)
            else:
                content = None
            found[str(path.relative_to(root))] = stat.S_IMODE(status.st_mode), content
    return found


def git_of(folder):
    """A repository's branches, stashes and index. None unless `git fsck` is clean."""
    script = (
        "git fsck --no-dangling 2>&1 && git symbolic-ref -q HEAD; "
        "git for-each-ref && git stash list --format=%H && git ls-files -s"
    )
    env = {"PATH": os.environ["PATH"], "GIT_DIR": str(folder / ".git"), "GIT_OPTIONAL_LOCKS": "0"}
    done = subprocess.run(script, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    is_clean = not done.returncode and not any(
        word in done.stdout for word in ("error", "missing", "fatal", "broken")
    )
    return done.stdout if is_clean else None


def picture(root):
    folders = [it for it in (root, root / "vendor") if (it / ".git/HEAD").exists()]
    return files_of(root), {str(it.relative_to(root)): git_of(it) for it in folders}


def furnish(root, *, with_git=True, with_large=True):
    """An ignored database, links, a nested repository, a side branch and a stash."""
    for name in ("notes.md", "src/a.py", "src/b.py", "sub/data.db", "data/target/rows.csv"):
        write(root / name, f"text of {name}\n")
    write(root / "run.sh", "#!/bin/sh\n", 0o755)
    write(root / ".gitignore", "*.db\ndata/\nvendor/\n*.mp4\n")
    (root / "empty").mkdir(0o750)
    (root / "link").symlink_to("notes.md")
    os.link(root / "src/b.py", root / "sub/twin.py")
    if with_large:
        large(root / "media/film.mp4")
    if with_git:
        commit_all(root)
        git(root, "switch", "-qc", "feature")
        write(root / "feature.txt", "only on the branch\n")
        commit_all(root, "Feature")
        git(root, "switch", "-q", "main")
        write(root / "src/a.py", "only in the stash\n")
        git(root, "stash", "-q")
        write(root / "vendor/lib.py", "never pushed\n")
        commit_all(root / "vendor")
