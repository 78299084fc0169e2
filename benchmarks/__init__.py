"""Measurements of speed and of strength. None of them is a test."""
