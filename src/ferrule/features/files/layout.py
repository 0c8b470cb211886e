"""Gives new text the byte order mark and line ends of the file, which the model never sees."""

import codecs
from collections import Counter, defaultdict, deque


def laid_out_like(before: bytes, text: bytes) -> bytes:
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    if mark:
        before, text = before.removeprefix(mark), text.removeprefix(mark)
    both = before.count(b"\r\n")
    ends = +Counter(
        {b"\n": before.count(b"\n") - both, b"\r\n": both, b"\r": before.count(b"\r") - both}
    )
    if not ends:
        return mark + text
    text, usual = text.replace(b"\r\n", b"\n"), ends.most_common(1)[0][0]
    if len(ends) == 1:
        return mark + text.replace(b"\n", usual)
    return mark + _line_by_line(before, text, usual)


def _line_by_line(before: bytes, text: bytes, usual: bytes) -> bytes:
    """In a file that mixes line ends, a line that stays keeps its own."""
    ends: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    for line in before.splitlines(keepends=True):
        bare = line.rstrip(b"\r\n")
        ends[bare].append(line[len(bare) :] or usual)
    *lines, last = text.split(b"\n")
    return b"".join(it + (ends[it].popleft() if ends.get(it) else usual) for it in lines) + last
