"""Checks a published folder against nothing but itself."""
