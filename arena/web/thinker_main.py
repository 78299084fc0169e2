"""What the thinker's process runs, and the messages that it takes and sends."""

import importlib
import os
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec import Struct

from arena.parent_process import Parent
from arena.sdk import View
from arena.sdk.bot import checked
from sample_bots import MODULES


class _Order(Struct, frozen=True, tag=True):
    def carry_out(self) -> object:
        raise NotImplementedError


class Choose(_Order, frozen=True):
    """Gives a sample bot's reply."""

    sample: str
    request: bytes

    def carry_out(self) -> object:
        bot = importlib.import_module(MODULES[self.sample]).choose
        choice = checked(bot(msgspec.json.decode(self.request, type=View)))
        return {"move" if isinstance(choice, int) else "moves": choice}


class StepBack(_Order, frozen=True):
    """From now on, the process gets only the time that no other wants."""

    def carry_out(self) -> None:
        if sys.platform == "win32":
            import psutil

            psutil.Process().nice(psutil.IDLE_PRIORITY_CLASS)
            return
        os.nice(19)
        # Linux may share the cores out by session first, and this process has one of its own.
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text("19")


Order: TypeAlias = Choose | StepBack


class Outcome(Struct):
    json: bytes = b""
    bug: str | None = None


if __name__ == "__main__":
    site: Parent[Order] = Parent(Order)
    while True:
        order = site.receive()
        try:
            site.send(Outcome(msgspec.json.encode(order.carry_out())))
        except Exception:
            site.send(Outcome(bug=traceback.format_exc()))
