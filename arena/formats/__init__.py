"""Who plays next, with which cards, and who is ahead. Pure."""
