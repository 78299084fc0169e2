"""Ratings and the sequential test. Pure."""
