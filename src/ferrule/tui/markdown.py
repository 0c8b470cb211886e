"""Markdown as lines. HTML stays text, and a link shows where it leads."""

from collections.abc import Sequence
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from rich.text import Text

from ferrule.tui.code import code_lines, unfinished_lines
from ferrule.tui.lines import CODE, KEY, MUTED, Lines, indent, safe, spaced, wrap
from ferrule.tui.table import table_lines

_INLINE = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
_DEEPEST = 20


@cache
def _parser() -> MarkdownIt:
    options = {"html": False, "maxNesting": _DEEPEST}
    # A reference would be lost on the text before it, which is drawn before it arrives.
    return MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable("reference")


class StreamingMarkdown:
    """Draws a text that is still streaming. Blocks that are complete are drawn only once."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._settled = ""
        self._lines = Lines()

    def lines(self, text: str) -> Lines:
        text = text.replace("\r\n", "\n").replace("\r", "\\r")
        if not text.startswith(self._settled):
            self._settled, self._lines = "", []
        rest = text[len(self._settled) :]
        tokens = _parser().parse(rest)
        try:
            if any(token.level >= _DEEPEST - 1 for token in tokens):
                raise RecursionError  # The parser drops what lies deeper.
            nodes = Node(tokens).children
            drawn = [_block(node, self.width) for node in nodes]
        except RecursionError:
            return spaced([self._lines, wrap(safe(rest), self.width)])
        # A half-written line may yet join the block before it, so the last two stay open.
        if len(nodes) > 2 and (place := nodes[-2].map):
            self._settled += "".join(f"{line}\n" for line in rest.split("\n")[: place[0]])
            self._lines, drawn = spaced([self._lines, *drawn[:-2]]), drawn[-2:]
        return spaced([self._lines, *drawn])


def markdown_lines(text: str, width: int) -> Lines:
    return StreamingMarkdown(width).lines(text)


def _block(node: Node, width: int) -> Lines:
    match node.type:
        case "heading":
            return wrap(_inline(node.children, KEY if node.tag in ("h1", "h2") else "bold"), width)
        case "fence" | "code_block":
            language = "".join(node.info.split()[:1])
            code = node.content.removesuffix("\n")
            start, end = node.map or (0, 0)
            # With only one line besides its code, a fence has not been closed.
            draw = unfinished_lines if end - start == code.count("\n") + 2 else code_lines
            return indent(draw(code, language, width - 2))
        case "blockquote":
            bar = Text("│ ", MUTED)
            return indent(spaced(_block(child, width - 2) for child in node.children), bar, bar)
        case "bullet_list" | "ordered_list":
            return _list(node, width)
        case "table":
            rows = [row for part in node.children for row in part.children]
            head, *body = [[_inline(cell.children) for cell in row.children] for row in rows]
            return table_lines(head, body, width)
        case "hr":
            return [Text("─" * min(width, 40), MUTED)]
    return wrap(_inline(node.children), width)


def _list(node: Node, width: int) -> Lines:
    lines = Lines()
    for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
        mark = Text(f"{number}. " if node.type == "ordered_list" else "• ", MUTED)
        body = [line for child in item.children for line in _block(child, width - len(mark))]
        lines += indent(body or [Text()], mark)
    return lines


def _inline(nodes: Sequence[Node], style: str = "") -> Text:
    text = Text(style=style)
    for node in nodes:
        if node.type in ("softbreak", "hardbreak"):
            text.append("\n")
        elif node.children:
            text.append(_inline(node.children, _INLINE.get(node.type, "")))
        elif node.token:
            text.append(safe(node.content, CODE if node.type == "code_inline" else ""))
        address = str(node.attrs.get("href") or node.attrs.get("src") or "")
        if address and not text.plain.endswith(address):
            text.append(safe(f" ({address})", MUTED))
    return text
