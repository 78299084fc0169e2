"""The standings of rounds and seasons: their data model, how they are computed, and their text."""
