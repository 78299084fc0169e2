"""Runs untrusted commands in bubblewrap, within limits. See docs/reference/sandbox.md."""
