"""One index that ranks skills and tools for a piece of text."""

from ferrule.search.index import Index
from ferrule.search.postings import Document, IndexEntry
from ferrule.search.ranking import Collection, Hit

__all__ = ["Collection", "Document", "Hit", "Index", "IndexEntry"]
