"""What the scheduler's process runs. Its arguments are the file, and the memory budget in MB."""

import gc
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path

import trio

from arena.system.event_loop import run_loop
from arena.system.parent_process import Parent
from arena.system.text import printable_lines
from arena.tournament.options import RunOptions
from arena.tournament.scheduler import Scheduler
from arena.tournament.scheduler_process import Requests, Stop


class _Printable(logging.Formatter):
    """Spells out the control characters in a message, which may quote a contestant."""

    def format(self, record: logging.LogRecord) -> str:
        return printable_lines(record.getMessage())


async def _play(site: Parent[Requests | Stop]) -> None:
    scheduler = Scheduler(Path(sys.argv[1]), RunOptions(memory_mb=int(sys.argv[2])), site.send)
    message = site.receive()  # it comes before any game, as earlier reservations still hold
    async with trio.open_nursery() as nursery:
        nursery.start_soon(scheduler.run)
        while isinstance(message, Requests):
            scheduler.hear(message)
            message = await trio.to_thread.run_sync(site.receive, abandon_on_cancel=True)
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    terminal, log = logging.StreamHandler(), logging.getLogger("arena")
    terminal.setFormatter(_Printable())
    log.addHandler(terminal)
    log.setLevel(logging.INFO)
    parent: Parent[Requests | Stop] = Parent(Requests | Stop)
    gc.freeze()  # a full collection would walk every imported module, on some bot's clock
    with suppress(KeyboardInterrupt):
        run_loop(lambda: _play(parent))
    os._exit(0)
