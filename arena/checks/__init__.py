"""This package tests bots for their authors. It does the work of `arena check` and `compare`."""
