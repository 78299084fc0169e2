"""The published folder: writing it, and verifying it."""
