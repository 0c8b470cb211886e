"""Files, child processes and the sandbox."""
