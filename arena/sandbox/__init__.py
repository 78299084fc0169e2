"""Runs a bot's commands on bubblewrap, within limits. docs/reference/sandbox.md has the design."""
