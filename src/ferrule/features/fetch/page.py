"""HTML as plain text that keeps headings, lists, code and links."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = {"script", "style", "template", "svg", "noscript"}
_PARAGRAPHS = {"p", "pre", "table", "ul", "ol", "dl", "blockquote", "title", "section", "article"}
_LINES = {"div", "br", "hr", "tr", "dt", "dd", "nav", "header", "footer", "main", "form", "figure"}


def page_text(html: str, url: str) -> str:
    reader = _Reader(url)
    reader.feed(html)
    reader.close()
    return "".join(reader.parts).strip()


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._url = url
        self._unseen = 0
        self._verbatim = False
        self._link = ""
        self._breaks = 0
        self._marker = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen += tag in _UNSEEN
        self._break(tag)
        if re.fullmatch(r"h[1-6]", tag):
            self._marker = "#" * int(tag[1]) + " "
        elif tag == "li":
            self._marker = "- "
        elif tag in ("td", "th") and not self._breaks:
            self._marker = " | "
        elif tag == "pre":
            self._write("```\n")
            self._verbatim = True
        elif tag == "a" and not (target := dict(attrs).get("href") or "#").startswith("#"):
            with suppress(ValueError):
                self._link = urljoin(self._url, target)

    def handle_endtag(self, tag: str) -> None:
        if tag in _UNSEEN:
            self._unseen = max(self._unseen - 1, 0)
        elif tag == "pre":
            self._write("\n```")
            self._verbatim = False
        elif tag == "a":
            if self._link.startswith("http") and not self._verbatim and not self._breaks:
                self._write(f" <{self._link}>")
            self._link = ""
        self._break(tag)

    def handle_data(self, data: str) -> None:
        if not self._verbatim:
            data = re.sub(r"\s+", " ", data)
            if self._breaks or self._marker or (self.parts and self.parts[-1].endswith(" ")):
                data = data.lstrip()
        self._write(data)

    def _break(self, tag: str) -> None:
        if tag in _PARAGRAPHS or re.fullmatch(r"h[1-6]", tag):
            self._breaks = 2
        elif tag in _LINES or tag == "li":
            self._breaks = max(self._breaks, 1)

    def _write(self, text: str) -> None:
        if text and not self._unseen:
            self.parts.append("\n" * self._breaks + self._marker + text)
            self._breaks, self._marker = 0, ""
