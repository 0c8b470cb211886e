"""The catalog's value types: what to install, and what the catalog reports."""
