"""People play against bots in the browser."""
