"""Reading files, and writing them so that a crash loses nothing."""
