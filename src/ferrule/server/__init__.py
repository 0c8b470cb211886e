"""`ferrule serve`: the HTTP API, the web UI, and the durable jobs of every registered project."""
