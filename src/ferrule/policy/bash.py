"""Takes a bash command line apart, or says that it cannot.

Only a small part of the language is understood, and wherever tree-sitter and bash could
disagree the line counts as unknown.
"""

import re
import sys
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_BYTES = 20_000
MAX_DEPTH = 40

_GROUPS = {"program", "list", "pipeline", "subshell", "negated_command", "redirected_statement"}
_JOINERS = {"&&", "||", "|", "|&", ";", "&", "(", ")", "!"}
# The parser takes these for a program's name in places where bash does not.
_KEYWORDS = {"!", "{", "}", "[[", "time", "coproc", "do", "done", "then", "else", "elif", "fi"}
_PIECE = r"""(?s)'([^']*)'|"((?:[^"\\$`]|\\[^\n]|\$(?=["| ]))*)"|\\([^\n])|([^\s'"\\$`;&|<>()])"""


class Word(Struct, frozen=True):
    text: str
    """With quotes removed if it is `literal` or a `glob`, else as written."""
    kind: str = "literal"
    """`literal`, `glob`, or `dynamic` if only running the line would tell its value."""


class Redirect(Struct, frozen=True):
    target: Word
    writes: bool
    appends: bool = False


class Line(Struct, frozen=True):
    commands: tuple[tuple[Word, ...], ...]
    """Every simple command, those in substitutions too. Assignments count as leading words."""
    redirects: tuple[Redirect, ...]


class _Unknown(Exception):
    pass


@cache
def parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


@lru_cache(maxsize=16)
def parse(command: str) -> Line | None:
    """None if the line is not wholly understood."""
    if len(command) > MAX_BYTES or not command.replace("\n", "").replace("\t", "").isprintable():
        return None
    reader = _Reader(command.encode())
    # The parser drops a lone dash before a heredoc. Words are read from the real source.
    root = parser().parse(reader.source.replace(b" - <<", b" _ <<")).root_node
    try:
        if root.has_error:
            raise _Unknown
        reader.blank(0, root.start_byte, lines=True)
        reader.blank(root.end_byte, len(reader.source), lines=True)
        reader.statement(root, 0)
    except _Unknown:
        return None
    return Line(tuple(reader.commands), tuple(reader.redirects))


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.source = source
        self.commands: list[tuple[Word, ...]] = []
        self.redirects: list[Redirect] = []

    def text(self, node: "Node") -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def blank(self, start: int, end: int, *, lines: bool) -> None:
        """What the parser skipped must be what bash skips."""
        gap = self.source[start:end].replace(b" \\\n", b" ")
        if gap.strip(b" \t\n" if lines else b" \t"):
            raise _Unknown

    def children(self, node: "Node", *, lines: bool = False) -> "list[Node]":
        position = node.start_byte
        for child in node.children:
            self.blank(position, child.start_byte, lines=lines)
            position = child.end_byte
        self.blank(position, node.end_byte, lines=lines)
        return node.children

    def statement(self, node: "Node", depth: int) -> None:
        if depth > MAX_DEPTH:
            raise _Unknown
        if node.type == "command":
            self.command(node, depth)
        elif node.type == "file_redirect":
            self.redirect(node, depth)
        elif node.type == "heredoc_redirect":
            self.heredoc(node, depth)
        elif node.type in _GROUPS:
            for child in self.children(node, lines=node.type != "redirected_statement"):
                self.statement(child, depth + 1)
        elif node.type == "comment":
            if self.source[: node.start_byte][-1:] not in (b"", b" ", b"\t", b"\n"):
                raise _Unknown
        elif node.type not in _JOINERS or self.text(node) != node.type:
            raise _Unknown
        elif re.match(rb"\(\(|![^ ]", self.source[node.start_byte : node.start_byte + 2]):
            raise _Unknown  # For bash, arithmetic or the start of a word.

    def command(self, node: "Node", depth: int) -> None:
        words: list[Word] = []
        end = -1
        for child in self.children(node):
            if child.type == "file_redirect":
                self.redirect(child, depth)
            elif child.start_byte == end:
                raise _Unknown  # One word for bash.
            else:
                words.append(self.word(child, depth + 1))
            end = child.end_byte
        timed = words[1:] if words[:1] == [Word("time")] else words
        if not timed or timed[0].text in _KEYWORDS or timed[0].text.startswith("-"):
            raise _Unknown
        self.commands.append(tuple(words))

    def redirect(self, node: "Node", depth: int) -> None:
        parts = [child for child in self.children(node) if child.type != "file_descriptor"]
        # The parser takes words after the target for more targets. Bash makes them arguments.
        if len(parts) != 2 or not re.match(r"\d?[<>]|&>", self.text(node)):
            raise _Unknown
        operator, target = parts[0].type, self.word(parts[1], depth + 1)
        if operator in (">", ">>", ">|", "&>", "&>>", "<"):
            self.redirects.append(Redirect(target, operator != "<", operator.endswith(">>")))
        elif operator != ">&" or target not in (Word("1"), Word("2")):
            raise _Unknown

    def heredoc(self, node: "Node", depth: int) -> None:
        """Its end is found here by bash's rule, and the parser has to agree."""
        head, _, rest = self.text(node).partition("\n")
        start = re.match(r"""<< ?(['"]?)(\w+)\1(?= |$)""", head)
        *body, last = rest.split("\n")
        after = self.source[node.end_byte : node.end_byte + 1]
        if not start or last != start[2] or after not in (b"", b"\n") or "<<" in head[2:]:
            raise _Unknown
        text = "\n".join(body)
        if any(line.startswith(last) for line in body) or re.search(r"[$`\\#(]", head):
            raise _Unknown
        if (not start[1] and re.search(r"[$`\\]", text)) or not _is_safe_for_old_bash(text):
            raise _Unknown
        for child in node.children[2:]:
            if child.type in ("heredoc_body", "heredoc_end"):
                continue
            if child.end_byte > node.start_byte + len(head.encode()):
                raise _Unknown
            self.statement(child, depth + 1)
        if parse(f"true {head[start.end() :]}") is None:
            raise _Unknown

    def word(self, node: "Node", depth: int) -> Word:
        if word := _plain(self.text(node)):
            return word
        self.dynamic(node, depth)
        return Word(self.text(node), "dynamic")

    def dynamic(self, node: "Node", depth: int) -> None:
        """Checks a word with expansions, and collects the commands in it."""
        text = self.text(node)
        if depth > MAX_DEPTH:
            raise _Unknown
        if node.type == "command_substitution" and re.match(r"\$\((?!\()", text):
            for child in self.children(node, lines=True)[1:-1]:
                self.statement(child, depth + 1)
        elif node.type in ("concatenation", "command_name"):
            if sum(len(self.text(child)) for child in node.children) != len(text):
                raise _Unknown
            for child in node.children:
                self.dynamic(child, depth + 1)
        elif node.type == "string":
            self.quoted(node, depth)
        elif not _plain(text) and not re.fullmatch(r"\$(\w+|\?|\{\w+\})", text):
            raise _Unknown

    def quoted(self, node: "Node", depth: int) -> None:
        position, between = node.start_byte + 1, b""
        for child in node.named_children:
            if child.type != "string_content":
                between += self.source[position : child.start_byte]
                position = child.end_byte
                self.dynamic(child, depth + 1)
        if re.search(rb'[$`"\\]', between + self.source[position : node.end_byte - 1]):
            raise _Unknown


def _is_safe_for_old_bash(body: str) -> bool:
    """The bash of macOS ends a `$(` at the first spare bracket, even inside a heredoc."""
    return sys.platform != "darwin" or ")" not in re.sub(r"""\([^()'"`\\#]*\)""", "", body)


def _plain(text: str) -> Word | None:
    """A word with no substitution in it, read by bash's quoting rules and not by the parser."""
    value, bare, position = "", "", 0
    for piece in re.finditer(_PIECE, text):
        if piece.start() != position:
            return None
        position = piece.end()
        single, double, escaped, character = piece.groups("")
        value += single + re.sub(r'\\([$`"\\])', r"\1", double) + escaped + character
        bare += character or "_"
    if position != len(text) or not text or bare.startswith("#"):
        return None
    if re.search(r"(^|[=:])~", bare) or ("{" in bare and ("," in bare or ".." in bare)):
        return Word(text, "dynamic")
    if re.search(r"[*?\[]", bare):
        # Python's glob knows no quoting, and reads brackets in its own way.
        exact = "[" not in value and all(value.count(it) == bare.count(it) for it in "*?")
        return Word(value, "glob") if exact else Word(text, "dynamic")
    return Word(value)
