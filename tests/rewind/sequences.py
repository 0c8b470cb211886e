"""The property that nothing is lost: random work and going back, in one session or in two."""

import os
import random
import shutil
import signal
import time
from contextlib import AsyncExitStack

from tests.rewind.projects import files_of, furnish, large, picture, work
from tests.support.model import call
from tests.support.user import command, write
from tests.system.calls import git, sh

FILES = ["notes.md", "src/a.py", "src/b.py", "sub/data.db", "data/target/rows.csv", "run.sh"]
FILES += ["sub/twin.py", "link", "vendor/lib.py", "new.txt", "media/film.mp4"]
FOLDERS = ["src", "sub", "data", "empty", "media", "vendor", "made/deep"]
COMMANDS = [
    *("rm -f {a}", "echo {word} > {a}", "echo {word} >> {a}", "mv -f {a} {b}", "cp {a} {b}"),
    *("sed -i s/t/{word}/ {a}", ": > {a}", "chmod 600 {a}", "ln -f {a} {b}", "ln -sfn {a} {b}"),
    *("mv {a} /tmp/", "echo {word} | tee {a} {b}", "rm -f {a}; mkdir -p {a}/inner"),
    *("rm -rf {folder}", "mv {folder} moved-{word}", "chmod 700 {folder}", "rm -rf *"),
    *("mkdir -p {folder}; echo {word} > {folder}/{word}", "rm -rf {folder}; ln -s src {folder}"),
    *("git add -A; git commit -qm {word}", "git stash -u", "git stash pop", "git stash drop"),
    *("git checkout -B feature", "git branch -D feature", "git reset -q --hard", "git add -A"),
    *("git clean -ffdx", "git switch feature", "git -C vendor commit -q --amend -m {word}"),
    "git reflog expire --expire=now --all; git gc -q --prune=now",
]
WRECKING = ["find . -type f -size -9 -exec sed -i s/e/{word}/ {{}} +", "rm -rf .git/objects/[0-7]*"]
"""These leave git broken, so they are undone at once."""


class Sequence:
    def __init__(self, user, seed, templates):
        self.user, self.dice, self.root = user, random.Random(seed), user.workspace
        self.log = [f"seed {seed}"]
        self.existed = set()
        with_git = self.dice.random() < 0.85
        if not (template := templates / f"git-{with_git}").exists():
            furnish(template, with_git=with_git, with_large=False)
        shutil.copytree(template, self.root, symlinks=True, dirs_exist_ok=True)
        (self.root / "sub/twin.py").unlink()
        os.link(self.root / "src/b.py", self.root / "sub/twin.py")
        write(user.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.org\n")
        if self.dice.random() < 0.4:
            large(self.root / "media/film.mp4")
        if with_git and self.dice.random() < 0.3:
            git(self.root, "repack", "-qad")

    async def run(self, steps, kills):
        """`kills` is how likely a step is to be a real process that is killed."""
        async with AsyncExitStack() as stack:
            count = self.dice.choice((1, 1, 2))
            opening = (self.user.session(perms="auto", interactive=False) for _ in range(count))
            sessions = [await stack.enter_async_context(it) for it in opening]
            now = self.look()
            for _ in range(steps):
                if self.dice.random() < kills:
                    now = await self.killed_turn(now)
                else:
                    now = await self.step(self.dice.choice(sessions), now)
            await self.check_all_comes_back(sessions)

    def look(self):
        files, repositories = found = picture(self.root)
        assert None not in repositories.values(), "\n".join(["git fsck fails", *self.log])
        self.existed |= contents_of(files)
        return found

    def line(self, forms):
        a, b = self.dice.sample(FILES, 2)
        word, folder = f"w{self.dice.randrange(10**6)}", self.dice.choice(FOLDERS)
        return self.dice.choice(forms).format(a=a, b=b, folder=folder, word=word)

    async def step(self, session, before):
        roll = self.dice.random()
        if roll < 0.2:
            await self.say(session, self.dice.choice(["/undo", "/undo", "/redo", "/rewind"]))
            return self.look()
        if roll < 0.3:
            name, word = self.dice.choice(FILES[:-1]), self.line(["{word}"])
            calls = [call("read_file", path=name), call("write_file", path=name, content=word)]
        else:
            calls = [sh(self.line(WRECKING if roll > 0.95 else COMMANDS))]
        self.log.append(f"{session.id[-4:]}: {calls[-1].calls[0][1:]}")
        await work(session, self.user.model, *calls)
        after = picture(self.root) if roll > 0.95 else self.look()
        if differs(after, before) and (roll > 0.95 or self.dice.random() < 0.4):
            await self.say(session, "/undo")
            if "too large" in self.log[-1] or "aside" in self.log[-1]:
                return self.look()  # The command's copy of the large file is never removed.
            assert_same(self.look(), before, self.log, after)
            if roll > 0.95 or self.dice.random() < 0.4:
                return self.look()
            await self.say(session, "/redo")
            assert_same(self.look(), after, self.log, after)
            return self.look()
        return after

    async def killed_turn(self, before):
        line = self.line(COMMANDS)
        self.log.append(f"killed: {line}")
        self.user.model.script(sh(f"{line}; touch /tmp/done; sleep 60"))
        temporary = self.root.with_name("tmp")
        temporary.mkdir(exist_ok=True)
        with self.user.start("-p", "Go.", "--perms", "auto", env={"TMPDIR": str(temporary)}) as run:
            while not (done := list(temporary.glob("*/done"))) and run.poll() is None:
                time.sleep(0.01)
            run.send_signal(signal.SIGKILL)
        for file in done:
            file.unlink()
        if differs(after := picture(self.root), before):
            self.log.append(str(self.user.run("-c", "-p", "/undo", code=None)))
        if "too large" not in self.log[-1] and "aside" not in self.log[-1]:
            assert_same(self.look(), before, self.log, after)
        return self.look()

    async def say(self, session, line):
        report = await command(session, line)
        self.log.append(f"{session.id[-4:]}: {line} {report}")
        return not session.past()[-1].failed

    async def check_all_comes_back(self, sessions):
        seen = contents_of(files_of(self.root))
        for line in ("/redo force", "/undo force", "/redo force", "/undo force"):
            for session in sessions * len(sessions):
                for _ in range(20):
                    if self.existed <= seen or not await self.say(session, line):
                        break
                    seen |= contents_of(files_of(self.root))
        assert self.existed <= seen, "\n".join([f"lost {self.existed - seen}", *self.log])
        self.look()


def contents_of(files):
    return {it if isinstance(it, str) else it[:2] for _, it in files.values() if it}


def without_link_counts(files, spared=()):
    return {
        name: (mode, it[:2] if isinstance(it, tuple) and name not in spared else it)
        for name, (mode, it) in files.items()
    }


def differs(one, other):
    return (without_link_counts(one[0]), one[1]) != (without_link_counts(other[0]), other[1])


def assert_same(found, wanted, log, left):
    """Hard links must be as they were for each file that had been `left` changed."""
    plain = without_link_counts(left[0])
    changed = {name for name, it in without_link_counts(wanted[0]).items() if plain.get(name) != it}
    one, other = (without_link_counts(it[0], changed) for it in (found, wanted))
    assert one == other, "\n".join([str(one.items() ^ other.items()), *log])
    assert found[1] == wanted[1], "\n".join([str(found[1]), str(wanted[1]), *log])
