"""How much of a command the answer "always" stores."""

import itertools
import re
from collections.abc import Sequence

from ferrule.policy.bash import Word

# These run whatever follows them, so the rule must name that too.
_LAUNCHER = (
    r"(ba|z|da|k|c|tc|fi)?sh|(python|pypy|perl|ruby|php|lua)[\d.]*|node(js)?|tsx|ts-node|java|"
    r"Rscript|pwsh|osascript|source|\.|npx|bunx|pnpx|uvx|env|sudo|doas|xargs|eval|exec|command|"
    r"builtin|nice|nohup|setsid|stdbuf|time|timeout|watch|busybox|ssh|[gm]?awk"
)
_WRAPPER = r"(time|nice( -n \d+)?|timeout( -k \d+s?| -s [A-Z]+)? [\d.]+[smh]?) (?=[\w./])"
# Variables that choose a program, or code or settings that it loads.
_STEERS = (
    r"(?i)(LD|DYLD|BASH|GIT|SSH|SUDO|NPM|YARN|PNPM|PIP|UV|XDG|GCONV|CMAKE|BUNDLE|GEM|JAVA|JDK)_.*|"
    r"(MAKE|PERL|RUBY|LUA|LESS|RUSTC|RUSTUP|RUSTDOC|ZDOT|DOCKER|KUBE).*|CARGO(?!_TERM_).*|"
    r"PYTHON(?!UNBUFFERED|DONTWRITEBYTECODE|HASHSEED|UTF8).*|GO(ENV|TOOLCHAIN)|"
    r"ENV|IFS|PS4|CC|CXX|CPP|LD|AR|AS|RM|FC|GO|NODE|NPM|GIT|PIP|VISUAL|VIRTUAL_ENV|"
    r".*(PATH|HOME|ROOT|DIR|SHELL|OPTS?|OPTIONS|FLAGS|ARGS|EDITOR|PAGER|BROWSER|PROXY|RC|"
    r"BIN|BINARY|EXE|CMD|ASKPASS|FILE|MODULE|PLUGINS?|HOOKS?)|"
    r".*(CONF|COMMAND|PRELOAD|WRAPPER|RUNNER|LINKER|EXEC|PROGRAM|STARTUP).*"
)
_RUNNERS = "pytest tox nox mypy pyright flake8 pylint black isort jest vitest mocha tsc eslint "
_RUNNERS += "prettier rspec phpunit ctest mkdir touch venv"
_WITH_SUBCOMMANDS = "git gh npm pnpm yarn bun deno cargo go uv pip pip3 poetry pdm hatch ruff make "
_WITH_SUBCOMMANDS += "just docker kubectl mvn gradle ./gradlew dotnet bundle composer mix swift"
_NAMES_MORE = ("run", "run-script", "exec", "dlx", "x", "tool", "compose", "pip", "pr", "issue")


def prefix_of(command: Sequence[Word]) -> list[str] | None:
    """None if no prefix would be narrow enough."""
    words = []
    for word in command:
        if word.kind != "literal":
            break
        words.append(word.text)
    if length := _length(words):
        return words[:length]
    # What is not known is stored whole, so that `rm -r build` does not allow every `rm`.
    whole = 0 < len(words) == len(command) and not any(map(_is_launcher, words))
    return words if whole and words[-1] not in _WITH_SUBCOMMANDS.split() else None


def wrapper_length(command: Sequence[Word]) -> int:
    """How many words at its start only limit or time the command that follows. Or 0."""
    plain = itertools.takewhile(lambda it: it.kind == "literal" and " " not in it.text, command[:6])
    found = re.match(_WRAPPER, "".join(f"{word.text} " for word in plain))
    return found[0].count(" ") if found else 0


def is_plain_variable(word: Word) -> bool:
    """Whether it is an assignment like `CI=1`, which cannot change what a command starts."""
    found = re.fullmatch(r"(\w+)=(\w[\w.,:/@=+-]*)?", word.text)
    return word.kind == "literal" and found is not None and not re.fullmatch(_STEERS, found[1])


def is_whole_command(rule: Sequence[Word]) -> bool:
    """Whether "always" stored this because no shorter prefix was known to be safe."""
    return not _length([word.text for word in rule])


def _is_launcher(word: str) -> bool:
    return bool(re.fullmatch(_LAUNCHER, word.rpartition("/")[2] or word))


def _length(words: list[str]) -> int:
    """How many words name what will run. 0 if that cannot be told."""
    program, second, third = [*words, "", "", ""][:3]
    if re.match(r"\w+=", program):
        return _after(1, words)
    if program in ("source", ".") and re.fullmatch(r"[\w./-]*bin/activate", second):
        return 2
    program = re.sub(r"^(\./)?\.?venv/bin/", "", program)
    if program.rpartition("/")[2] in _RUNNERS.split():
        return 1
    if _is_launcher(program):
        if second == "-m" and "python" in program:
            return _after(2, words) or (3 if third == "unittest" else 0)
        names_script = re.fullmatch(r"\w[\w./-]*\.\w+|\./[\w./-]+", second)
        return _after(1, words) or (2 if names_script and not _is_launcher(second) else 0)
    if program in _WITH_SUBCOMMANDS.split() and re.fullmatch(r"\w[\w:.-]*", second):
        if second not in _NAMES_MORE:
            return 2
        named = re.fullmatch(r"\w[\w:./-]*", third) and not _is_launcher(third)
        return _after(2, words) or (3 if named and third not in _NAMES_MORE else 0)
    return 0


def _after(skipped: int, words: list[str]) -> int:
    length = _length(words[skipped:]) if len(words) < 200 else 0
    return length and skipped + length
