"""The standings: their model, their running totals and their text."""
