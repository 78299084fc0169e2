"""One HTTP exchange with a bot, in bounded memory. The caller bounds the time."""
