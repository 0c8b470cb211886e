"""The Python API. `ferrule` exports what is public of it."""

from ferrule.api.session import Session, open_session

__all__ = ["Session", "open_session"]
