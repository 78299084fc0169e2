"""A bot arena for Skip-Bo and Skip-Bo Junior."""

__version__ = "0.1.0"
