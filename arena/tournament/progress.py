"""How a run tells of itself."""

import logging


class Progress:
    """This one only logs. The command line has one that draws a bar."""

    def say(self, message: str) -> None:
        logging.getLogger("arena").info(message)

    def begin(self, played: int, planned: int) -> None:
        """Games are about to start, and `played` are in the store already."""

    def advance(self, games: int) -> None:
        """That many more games are in the store."""

    def end(self) -> None:
        """No more games will come."""
