"""Walks folders, and finds the files in them that need protection."""
