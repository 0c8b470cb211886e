"""Ranks a table of tools."""

import hashlib
from collections.abc import Iterable, Iterator

import msgspec

from ferrule.contracts.text import encodable
from ferrule.contracts.tools import Tool
from ferrule.search import Collection, Document, Index, IndexEntry
from ferrule.search.matching import clear_matches

FEW_TOOLS = 100
"""Up to this many are indexed faster than the cache is opened."""

_SCHEMA_DEPTH = 6


class ToolFinder:
    def __init__(self, index: Index, tools: Iterable[Tool]) -> None:
        self.tools = [tool for tool in tools if not tool.held]
        self._index = index
        self.collection = Collection(index, self._entries)

    def search(self, query: str, limit: int) -> list[Tool]:
        """Best first. Tools that the query names exactly lead."""
        words = set(query.replace(",", " ").split())
        ranked = [self.tools[hit.position] for hit in self.collection.search(query, limit)]
        named = [tool for tool in self.tools if _is_named(tool, words, len(words) == 1)]
        return list({tool.name: tool for tool in named + ranked}.values())[:limit]

    def clear_matches(self, text: str, limit: int) -> list[Tool]:
        words = {word.strip("`'\".,:;!?()") for word in text.split()}
        named = [tool for tool in self.tools if _is_named(tool, words, False)]
        found = [self.tools[position] for position in clear_matches(self.collection, text, limit)]
        return list({tool.name: tool for tool in named + found}.values())[:limit]

    def _entries(self) -> list[IndexEntry]:
        documents = [document(tool) for tool in self.tools]
        stamps = [
            hashlib.sha256(msgspec.msgpack.encode((tool.name, described))).digest()[:16]
            for tool, described in zip(self.tools, documents, strict=True)
        ]
        return self._index.entries(stamps, documents.__getitem__, stored=len(stamps) > FEW_TOOLS)


def document(tool: Tool) -> Document:
    body = " ".join([tool.group, *_schema_words(tool.schema, _SCHEMA_DEPTH)])
    return Document(
        encodable(tool.label or tool.name), encodable(tool.description), encodable(body)
    )


def _is_named(tool: Tool, words: set[str], alone: bool) -> bool:
    """A name that is a plain word, such as `task`, counts only as the whole query."""
    return (tool.name in words or tool.label in words) and (alone or not tool.name.isalpha())


def _schema_words(schema: object, depth: int) -> Iterator[str]:
    """The names, descriptions and allowed values of the arguments."""
    if not isinstance(schema, dict) or not depth:
        return
    properties, values = schema.get("properties"), schema.get("enum")
    texts = [schema.get("description"), *(values[:30] if isinstance(values, list) else ())]
    yield from (text for text in texts if isinstance(text, str))
    for name, member in properties.items() if isinstance(properties, dict) else ():
        yield name
        yield from _schema_words(member, depth - 1)
    yield from _schema_words(schema.get("items"), depth - 1)
