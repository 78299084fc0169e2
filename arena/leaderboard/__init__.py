"""The standings, and everything that is published from them."""
