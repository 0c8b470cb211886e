"""The files of installed capabilities and of servers' data."""
