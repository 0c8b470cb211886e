"""The catalog's database and the project's lockfile."""
