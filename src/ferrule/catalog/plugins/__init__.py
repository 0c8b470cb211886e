"""Plugins in Claude Code's layout, and the `marketplace.json` files that list them."""
