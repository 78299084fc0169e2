"""Runs the `arena` command as `python -m arena`."""

from arena.cli import main

main()
