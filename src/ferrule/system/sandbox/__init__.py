"""Decides what a child process may reach, and enforces it."""
