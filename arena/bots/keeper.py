"""Runs one bot's command: keeps its log short, and ends its whole process tree.

This is a process of its own. It reads its orders from standard input, and ends the bot when
that closes, which happens even if the referee is killed outright.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from arena.parent_process import apart, take_input

MAX_LOG_BYTES = 1 << 20
CANNOT_START = 127
STARTED = b"[the command starts]\n"
# Descendants inherit it, so it finds even those that left the tree and the process group.
_MARK = "ARENA_LAUNCH"
_TERMINATE_S = 2.0
_PR_SET_CHILD_SUBREAPER = 36


class Log:
    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def write(self, data: bytes) -> None:
        with suppress(OSError), self._path.open("a+b") as file:  # a full disk must not stop the bot
            if file.tell() + len(data) > MAX_LOG_BYTES:
                file.seek(-MAX_LOG_BYTES // 2, os.SEEK_END)
                data = b"[earlier output was dropped]\n" + file.read() + data
                file.truncate(0)
            file.write(data)

    def say(self, line: str) -> None:
        self.write(f"{line}\n".encode(errors="replace"))

    def drain(self, output: IO[bytes]) -> None:
        while data := os.read(output.fileno(), 1 << 16):
            self.write(data)


def main() -> int:
    pipe = take_input()
    orders = json.loads(pipe.readline() or "null")
    if orders is None:
        return 0
    log, mark, ending = Log(orders["log"]), uuid.uuid4().hex, threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    program, *arguments = orders["command"]
    log.write(STARTED)
    _adopt_orphans()
    try:
        os.chdir(orders["cwd"])
        bot = subprocess.Popen(
            [shutil.which(program) or program, *arguments],
            env=os.environ | {_MARK: mark},
            stdin=subprocess.PIPE,  # left open: some servers stop at the end of their input
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **apart(),
        )
    except (OSError, ValueError) as error:
        log.write(f"[cannot run {program}: {error}]\n".encode(errors="replace"))
        return CANNOT_START

    def end_after(wait: Any) -> None:
        wait()
        ending.set()

    draining = threading.Thread(target=log.drain, args=[bot.stdout], daemon=True)
    draining.start()
    for wait in (lambda: _wait_for(bot), pipe.read):
        threading.Thread(target=end_after, args=[wait], daemon=True).start()
    ending.wait()
    code = bot.returncode
    _end_tree(bot.pid, mark)
    draining.join(timeout=1)
    if code is not None:
        log.write(f"[the command ended with code {code}]\n".encode())
    return 1 if code else 0


def _adopt_orphans() -> None:
    """On Linux, descendants that lose their parent become our children, and so stay in the tree."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _wait_for(bot: subprocess.Popen[bytes]) -> None:
    """Meanwhile it reaps the adopted orphans that end, which would pile up as zombies."""
    if sys.platform == "linux":
        while (
            ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        ) and ended.si_pid != bot.pid:
            os.waitpid(ended.si_pid, 0)
    bot.wait()


def _end_tree(group: int, mark: str) -> None:
    import psutil

    def survivors(known: set[psutil.Process]) -> set[psutil.Process]:
        alive = set()
        for process in known:
            with suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.add(process)
        return alive

    def tree() -> set[psutil.Process]:
        found = set(psutil.Process().children(recursive=True))
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                in_group = sys.platform != "win32" and os.getpgid(process.pid) == group
                if in_group or process.environ().get(_MARK) == mark:
                    found.add(process)
        return found

    doomed = survivors(tree())
    for process in doomed:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + _TERMINATE_S
    while (doomed := survivors(doomed)) and time.monotonic() < deadline:
        time.sleep(0.01)
    for _ in range(20):  # a process may fork while its parent is being ended
        if not (doomed := survivors(doomed | tree())):
            return
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


if __name__ == "__main__":
    os._exit(main())  # the threads may still be blocked in a read
