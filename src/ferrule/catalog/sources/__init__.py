"""One module for each kind of source. Fetching runs none of what it fetches."""
