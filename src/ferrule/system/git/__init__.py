"""Runs git for Ferrule's own purposes, without running what a repository configures."""
