"""Plumbing that knows nothing of the game: text, errors, files, sockets and child processes."""
