"""The results of a check or a comparison, for people and for CI."""
