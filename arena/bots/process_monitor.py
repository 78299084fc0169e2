"""The process monitor: it runs one unsandboxed bot's command, logs it, and ends its process tree.

It reads the command as a line of JSON from standard input. It ends the bot when that input closes,
which happens even if the referee is killed.

Its argument is the path of a status file. The monitor writes in that file the port on which it
answers pings, so that the referee can tell a failed monitor from a crashed bot: only a crash is the
bot's fault. It also writes the bot's process group, so that the bot can be ended if the monitor
dies. See `system/monitoring.py`.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from arena.system.monitoring import CANNOT_START, STARTED, Liveness, Log
from arena.system.parent_process import own_process_group, take_input

# An environment variable that the bot's descendants inherit. It identifies even the descendants
# that have left the process tree and the process group.
_MARK = "ARENA_LAUNCH"
_TERMINATE_S = 2.0
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def main() -> int:
    """Run the command until it ends or must be ended, and return this process's exit code."""
    pipe = take_input()
    request = json.loads(pipe.readline() or "null")
    if request is None:
        return 0
    log, status_file, ending = Log(request["log"]), Path(sys.argv[1]), threading.Event()
    liveness, is_terminated = Liveness(status_file), threading.Event()

    def on_sigterm(*_: object) -> None:
        is_terminated.set()
        ending.set()

    signal.signal(signal.SIGTERM, on_sigterm)
    program, *arguments = request["command"]
    log.write(STARTED)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphans become our children, and so stay in the tree
    try:
        os.chdir(request["cwd"])
        bot = subprocess.Popen(
            [shutil.which(program) or program, *arguments],
            env=os.environ | {_MARK: status_file.name},
            stdin=subprocess.PIPE,  # left open: some servers stop at the end of their input
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            preexec_fn=_die_with_monitor if sys.platform == "linux" else None,
            **own_process_group(),
        )
    except (OSError, ValueError) as error:
        log.write(f"[cannot run {program}: {error}]\n".encode(errors="replace"))
        liveness.conclude()
        return CANNOT_START
    liveness.answer_pings(bot.pid, lambda: not is_terminated.is_set())

    def end_after(wait: Any) -> None:
        wait()
        ending.set()

    draining = threading.Thread(target=log.drain, args=[bot.stdout], daemon=True)
    draining.start()
    for wait in (lambda: _wait_for(bot), pipe.read):
        threading.Thread(target=end_after, args=[wait], daemon=True).start()
    ending.wait()
    code = bot.returncode
    if not is_terminated.is_set():
        liveness.conclude()
    end_tree(status_file.name, bot.pid, with_children=True)
    draining.join(timeout=1)
    if code is not None:
        log.write(f"[the command ended with code {code}]\n".encode())
    return 1 if code else 0


def _prctl(option: int, value: int) -> None:
    """Set one of Linux's options for this process. Elsewhere this does nothing."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _die_with_monitor() -> None:
    """Have the kernel kill the command if this monitor dies, even with the referee gone."""
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _wait_for(bot: subprocess.Popen[bytes]) -> None:
    """Wait for the bot to end, and meanwhile reap any adopted orphans that end."""
    if sys.platform == "linux":
        while (
            ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
        ) and ended.si_pid != bot.pid:
            os.waitpid(ended.si_pid, 0)
    bot.wait()


def end_tree(mark: str, group: int | None, *, with_children: bool = False) -> None:
    """End a bot's processes: those in its process group, and those that have inherited `mark`.

    `with_children` adds the caller's own descendants. Each process is asked to terminate, and is
    killed if it does not.
    """
    import psutil

    def survivors(known: set[psutil.Process]) -> set[psutil.Process]:
        alive = set()
        for process in known:
            with suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.add(process)
        return alive

    def tree() -> set[psutil.Process]:
        found = set(psutil.Process().children(recursive=True) if with_children else ())
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                in_group = sys.platform != "win32" and os.getpgid(process.pid) == group
                if in_group or process.environ().get(_MARK) == mark:
                    found.add(process)
        return found

    remaining = survivors(tree())
    for process in remaining:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + _TERMINATE_S
    while (remaining := survivors(remaining)) and time.monotonic() < deadline:
        time.sleep(0.01)
    for _ in range(20):  # a process may fork while its parent is being ended
        if not (remaining := survivors(remaining | tree())):
            return
        for process in remaining:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


if __name__ == "__main__":
    os._exit(main())  # the threads may still be blocked in a read
