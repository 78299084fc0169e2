"""Playing one game over HTTP: connections, bot processes, the clock, the referee."""
