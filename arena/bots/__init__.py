"""How a bot is reached, started and woken."""
