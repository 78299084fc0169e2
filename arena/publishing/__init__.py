"""Writes and verifies the published folder, which holds a round's public results and pages."""
