"""Keeps the tools, which speak UTF-8, from garbling a file that is something else."""

import codecs

from ferrule.contracts.errors import ToolError

UNREADABLE = "\ufffd"
_CONVERT = "convert it to UTF-8 first, for example with iconv."


def utf16_of(content: bytes) -> str:
    """The codec that a byte order mark names, if there is one."""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    return "" if content.startswith(codecs.BOM_UTF32_LE) else marks.get(content[:2], "")


def as_utf8(content: bytes) -> bytes:
    """UTF-16 is converted, with its mark. All else stays as it is, and so does damaged UTF-16."""
    try:
        return content.decode(codec).encode() if (codec := utf16_of(content)) else content
    except UnicodeDecodeError:
        return content


def encoded_like(before: bytes, after: bytes) -> bytes:
    codec = utf16_of(before)
    return after.decode().encode(codec) if codec and as_utf8(before) != before else after


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:4096]


def is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def check_edit(name: str, content: bytes, old: str, new: str) -> None:
    """ASCII is the same in the usual one-byte encodings, so such an edit is safe there."""
    if is_binary(content):
        raise ToolError(f"{name} is binary, and was not changed. If it is text, {_CONVERT}")
    if not (old + new).isascii() and not is_utf8(content):
        raise ToolError(f"{name} is not UTF-8. Edit only its ASCII text, or {_CONVERT}")


def check_write(name: str, before: bytes | None, text: str) -> None:
    if before and UNREADABLE in text and not is_utf8(before):
        raise ToolError(
            f"Refused: {name} is not UTF-8, and this would replace its real letters by "
            f"{UNREADABLE}. Use edit_file on other text, or {_CONVERT}"
        )
