"""One package per feature. Each joins a session as an `Extension` and imports no other."""
