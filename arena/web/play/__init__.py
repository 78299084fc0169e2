"""Lets a person play against a bot in the browser."""
