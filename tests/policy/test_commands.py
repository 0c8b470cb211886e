import random
import shutil
import subprocess

import pytest

from ferrule.contracts.effects import RunCommand
from ferrule.policy.bash import parse

READ_ONLY = r"""
ls
ls -la src
git status --short && git log --oneline -5
git --no-pager diff HEAD~1 -- src
cat a.txt | sort -u | head -n 3
grep -n "a b$" src/*.py 2>/dev/null || echo none
grep -rn text src
rg -n 'x|y' src 2>&1
cd src && ls
find . -name '*.py' -not -path './x/*'
sed -n 1,20p a.txt
wc -l < a.txt  # count
cat .env.example
(pwd; "ls")
git -C src status
git stash list
git reflog -5
rg -g '*.py' x
grep -rn '/api/users' src
grep -A 3 -e process.env -e /x a.txt
grep -n process.env a.txt
timeout 5 ls
"""
NOT_READ_ONLY = r"""
rm a.txt
ls; rm a.txt
ls $(rm a.txt)
ls `rm a.txt`
echo "`rm a.txt`"
cat <(rm a.txt)
bash -c ls
./ls
PATH=. ls
ls > list
ls >/dev/null /etc
ls --unknown
sort -o a.txt a.txt
uniq a.txt b.txt
rg --pre ./x y
rg -e -- --pre=./x
find . -delete
find . -exec rm {} +
sed -i s/a/b/ a.txt
sed -n 1p a.txt -i
git -c core.pager=x log
git diff --output=x
git branch new
git show HEAD:.env
cat .env
cat .e"n"v
cat .en*
cat .{env,x}
cat harmless
cat < .env
diff src src
cat -- -1/../.env
cat /etc/passwd
cat ../x
cat ~/x
cat out/x
cat $HOME/x
echo $TOKEN
cd && ls
cd out && ls
cat < /dev/tcp/127.0.0.1/1
((ls))
git -C .. status
git -C out log
git stash
git stash list -p
git reflog expire --all
git 'stash list'
grep x .env
grep -e x /etc/passwd
grep -ex .env
grep --exclude -A x /etc/passwd
rg --files /etc
echo "$? $TOKEN"
timeout 5 rm a.txt
"""


@pytest.mark.parametrize("command", READ_ONLY.strip().splitlines())
def test_read_only(policy, command):
    assert policy().is_read_only(command)


def test_not_read_only(policy):
    long = ["cat <<E\n`rm a.txt`\nE", "ls\nrm a", "ls .e\\\nnv", "(" * 5000, "ls " * 9000, "ls\r"]
    commands = [*NOT_READ_ONLY.strip().splitlines(), *long]
    assert list(filter(policy().is_read_only, commands)) == []


def test_a_program_that_the_repository_brings_is_not_the_known_one(policy, user):
    user.write(".venv/bin/ls", "#!/bin/sh\n", 0o755)
    assert not policy().is_read_only("ls")


def test_every_command_of_a_line_must_pass(policy):
    decide = policy(allow=["npm test", "git commit"]).decide
    verdicts = {
        "npm test -- --watch=false 2>&1 | tail -5": "allow",
        "cd src && npm test > log.txt": "allow",
        'git commit -m "at $(git rev-parse HEAD)"': "allow",
        "timeout 60 npm test": "allow",
        "time nice -n 5 npm test > /tmp/a-new-log 2>&1": "allow",
        'npm test > "$TMPDIR/log"; echo "exit: $?"': "allow",
        "git commit -m \"$(cat <<'EOF'\nFix (it), `a` and $b\n\ndon't\nEOF\n)\"": "allow",
        "git commit -F - <<EOF && npm test\nFix it\nEOF": "allow",
        "git commit -F - <<EOF\n$(rm a.txt)\nEOF": "ask",
        "git commit -F - <<'EOF' && rm a.txt\nx\nEOF": "ask",
        "git commit -F - <<'EOF'\nx\nEOF\nrm a.txt\nEOF": "ask",
        "git commit -m \"$(cat <<'EOF'\nx\nEOF) $(rm a.txt\nEOF\n)\"": "ask",
        "npm test > /tmp/../etc/x": "ask",
        "npm testing": "ask",
        "npm test && rm a.txt": "ask",
        "npm test $(rm a.txt)": "ask",
        'npm test "x $(rm a.txt)"': "ask",
        "npm test > .git/config": "ask",
        "npm test > out/x": "ask",
        "NODE_OPTIONS=x npm test": "ask",
        "echo x > a.txt": "ask",
        "> a.txt": "ask",
    }
    assert {line: decide([RunCommand(line)]).verdict for line in verdicts} == verdicts


def test_what_always_would_store(policy):
    offers = {
        "npm test -- -u": "npm test",
        "npm run build --if-present": "npm run build",
        "pytest -x tests/a.py | tail": "pytest",
        "python -m pytest -q": "python -m pytest",
        "uv run pytest -q": "uv run pytest",
        "python3 tool.py --all": "python3 tool.py",
        "CI=1 npm test x": "CI=1 npm test",
        "git add . && git commit -m x": "git add, git commit",
        "rm -r build": "rm -r build",
        "timeout 60 make test": "make test",
        "cat >> t.py <<'EOF'\nx = `1`\nEOF": "cat",
        "python3 -m venv .venv && source .venv/bin/activate && .venv/bin/pip install -e .": (
            "python3 -m venv, source .venv/bin/activate, .venv/bin/pip install"
        ),
        "python - <<'EOF'\nprint(1)\nEOF": "",
        "python": "",
        "/usr/bin/python3.12 -c 'print(1)'": "",
        "uv run python": "",
        "bash -c 'npm test'": "",
        "env node": "",
        "git": "",
        "sudo rm x": "",
        "rm $X": "",
    }
    assert {line: policy().decide([RunCommand(line)]).always for line in offers} == offers


def test_fuzzed_lines_mean_to_bash_what_they_mean_to_the_parser(tmp_path):
    """Bash runs each understood line with no PATH, and logs the commands that it would start."""
    log, bash = tmp_path / "log", shutil.which("bash")
    (folder := tmp_path / "work").mkdir()
    prelude = (
        "PATH=/absent; command_not_found_handle() "
        f"{{ local IFS=$'\\4'; printf '%s\\2' \"${{*//$'\\n'/$'\\3'}}\" >> {log}; }}; "
        'eval "$1"; wait'
    )
    if subprocess.run([bash, "-c", "((BASH_VERSINFO < 4))"]).returncode == 0:
        pytest.skip("needs bash 4")
    pieces = [*["aa", "bb", " ", " ", " cc "] * 4, *";|&\n\t'\"\\`#(){}<>$!=*~", "&&", "||", "$("]
    pieces += ["\\\n", " \\\n", "2>&1", "$x", "'a b'", '"a b"', "$(bb)", '"$(bb)"', "<<", "-n", "1"]
    pieces += [" <<E\n", " <<'E'", " <<'E'\nbb\nE\n", "\nE", "\nE\n", "E"]
    chance, understood = random.Random(7), 0
    for _ in range(3_000):
        text = "aa " + "".join(chance.choices(pieces, k=chance.randint(1, 8)))
        if (line := parse(text)) is None:
            continue
        understood += 1
        log.write_text("")
        words = [bash, "-c", prelude, "bash", text]
        subprocess.run(words, cwd=folder, env={}, input=b"", capture_output=True, timeout=60)
        for ran in log.read_text().replace("\3", "\n").split("\2")[:-1]:
            assert any(_fits(ran.split("\4"), it) for it in line.commands), (text, ran, line)
        targets = [redirect.target for redirect in line.redirects if redirect.writes]
        for file in folder.iterdir():
            assert any(it.kind != "literal" or it.text == file.name for it in targets), (text, file)
            file.unlink()
    assert understood > 500


def _fits(argv, command):
    for index, word in enumerate(command):
        if word.kind != "literal" or (index == 0 and "=" in word.text):
            return True
        if argv[index : index + 1] != [word.text]:
            return False
    return len(argv) == len(command)


REMEMBERED = ["git checkout", "git push", "git reset", "git stash", "git branch", "git restore"]
REMEMBERED += ["git clean", "git switch", "gh repo", "docker compose down", "rm -r build"]
REMEMBERED += ["sed s/a/b/ a.txt", "npm test", "CI=1 git push"]
COVERED = """
git checkout -b fix origin/main
git checkout -bfix
git checkout main
git push -u origin fix
git push --follow-tags origin "$(git branch --show-current)"
git reset HEAD~1
git stash push -m drop
git branch -d fix
git restore --staged a.txt
git clean -nd
git switch -c fix
gh repo view
docker compose down
rm -r build
npm test >> a.txt
npm test > new.txt
"""
DESTROYING = """
git checkout -- .
git checkout .
git checkout a.txt
git checkout main gone.txt
git checkout '*.py'
git checkout -qf main
cd src && git checkout b.py
git push --force
git push origin fix -uf
git push --force-with-lease=fix
git push origin +fix
git push origin :fix
git push --del origin fix
git push $FLAGS
CI=1 git push -f
git reset --har
git stash drop
git branch -D fix
git restore a.txt
git restore --staged -W a.txt
git clean -fd
git clean -f -e -n
git switch --discard-changes main
gh repo delete x
docker compose down -v
npm test > a.txt
"""


def test_a_remembered_rule_does_not_cover_what_destroys_work(policy):
    remembering = policy()
    remembering.rules.add(REMEMBERED)
    for line in COVERED.strip().splitlines():
        assert remembering.decide([RunCommand(line)]).verdict == "allow", line
    for line in DESTROYING.strip().splitlines():
        decision = remembering.decide([RunCommand(line)])
        assert (decision.verdict, decision.always) == ("ask", ""), line
    for line in ("rm -r build src", "sed s/a/b/ a.txt -i"):
        assert remembering.decide([RunCommand(line)]).verdict == "ask", line


def test_a_rule_for_one_run_covers_such_a_form_only_if_it_names_it(policy):
    decide = policy(allow=["git push --force", "git reset", "rm"]).decide
    lines = ["git push --force origin", "git reset --hard", "rm -r src"]
    assert [decide([RunCommand(it)]).verdict for it in lines] == ["allow", "ask", "allow"]


def test_no_fuzzed_line_breaks_the_judge(policy):
    judge, chance = policy(), random.Random(11)
    judge.rules.add(REMEMBERED)
    pieces = f"{READ_ONLY} {NOT_READ_ONLY} {COVERED} {DESTROYING}".split()
    pieces += ["''", "-", "--", "é", "\udc80", "\0", "x" * 300, "a.txt/x", "a/" * 2_500, "\n"]
    starts = ["git", "git checkout", "cat", "cd", "grep -r", "npm test >", "docker", "gh", ""]
    for _ in range(2_000):
        line = " ".join([chance.choice(starts), *chance.choices(pieces, k=chance.randint(0, 4))])
        if judge.is_read_only(line):
            assert not any(".env" in it.paths for it in judge.readings(line)), line
        assert judge.decide([RunCommand(line)]).verdict in ("allow", "ask"), line
