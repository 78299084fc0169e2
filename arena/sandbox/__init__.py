"""Runs a bot's commands on bubblewrap, within limits. docs/sandbox.md has the design."""
