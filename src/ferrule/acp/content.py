"""Between an editor's content blocks and ours."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from ferrule.contracts.blocks import Block, DiffBlock, TextBlock, plain
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Image
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import encodable

ToolContent = (
    schema.ContentToolCallContent
    | schema.FileEditToolCallContent
    | schema.TerminalToolCallContent
    | schema.ToolCallContentSession
)


def prompt_of(parts: Sequence[object], ref: str) -> Prompt:
    """A mention stays in its sentence, and what the editor attached to it follows the text."""
    words, attached, images = "", "", []
    for part in parts:
        match part:
            case schema.TextContentBlock():
                words += part.text
            case schema.ImageContentBlock():
                images.append(Image(part.mime_type, part.data))
            case schema.ResourceContentBlock():
                words = _mention(words, part.uri)
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as it):
                words = _mention(words, it.uri)
                attached += f"\n\n{_name(it.uri)}:\n{fenced(it.text)}"
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as it):
                words = _mention(words, it.uri)
                if it.mime_type and it.mime_type.startswith("image/"):
                    images.append(Image(it.mime_type, it.blob))
            case _:
                raise FerruleError("prompt: Ferrule takes text, images and files, but no audio.")
    return Prompt(encodable(words + attached), images=tuple(images), ref=ref)


def _mention(words: str, uri: str) -> str:
    return words + " " * bool(words[-1:].strip()) + _name(uri)


def _name(uri: str) -> str:
    if not uri.startswith("file://"):
        return uri
    address = urlsplit(uri)
    return unquote(address.path) + (f"#{address.fragment}" if address.fragment else "")


def text(words: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=words)


def fenced(words: str, language: str = "") -> str:
    """Editors render Markdown. Inside a fence that it cannot close, text stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", words))])
    return f"{fence}{language}\n{words.rstrip()}\n{fence}"


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(fenced(plain([block]), _language(block)) for block in blocks)


def _language(block: Block) -> str:
    if isinstance(block, TextBlock):
        return block.language
    return "diff" if isinstance(block, DiffBlock) else ""


def tool_content(blocks: Iterable[Block], workspace: Path) -> list[ToolContent]:
    content: list[ToolContent] = []
    for block in blocks:
        if isinstance(block, DiffBlock):
            content += _edits(block, workspace)
        elif isinstance(block, Image):
            image = schema.ImageContentBlock(data=block.data, mime_type=block.media_type)
            content.append(schema.ContentToolCallContent(content=image))
        else:
            content.append(schema.ContentToolCallContent(content=text(markdown([block]))))
    return content


def _edits(block: DiffBlock, workspace: Path) -> Iterator[schema.FileEditToolCallContent]:
    """The protocol wants the text before and after, so each hunk gives its two sides."""
    for hunk in re.split(r"(?m)^(?=@@ )", block.diff):
        head, *lines = hunk.removesuffix("\n").split("\n")
        if lines:
            old = "".join(f"{line[1:]}\n" for line in lines if not line.startswith("+"))
            new = "".join(f"{line[1:]}\n" for line in lines if not line.startswith("-"))
            yield schema.FileEditToolCallContent(
                path=str(workspace / block.path),
                old_text=None if head.startswith("@@ -0,0 ") else old,
                new_text=new,
            )
