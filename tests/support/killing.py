"""Runs code again and again, and kills it one system call later each time.

Each run is a fork of one process that has run the code before, and so has imported all it needs.
"""

import ctypes
import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.tools import require

_PR_SET_PTRACER = 0x59616D61


def killed_at_each(calls, code, start, tmp_path):
    """A copy of the folder `start` for each system call at which `code` can be killed."""
    command = [sys.executable, "-B", "-m", __name__, require("strace"), code, start, tmp_path]
    root = Path(__file__).parents[2]
    ended = subprocess.run([*command, *calls], cwd=root, capture_output=True, text=True)
    assert ended.returncode == 0 and ended.stdout, ended.stderr
    return [tmp_path / name for name in ended.stdout.split()]


def _is_killed(strace, code, call, count):
    ours, its = multiprocessing.Pipe()

    def run():
        # Ubuntu lets a process be traced only by its ancestors, or from under one that it names.
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getppid()))
        its.send("may be traced")
        its.recv()
        exec(code, {})

    fork = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    fork.start()
    ours.recv()
    inject = [f"-etrace=?{call}", f"-einject=?{call}:signal=KILL:when={count}"]
    command = [strace, "-o/dev/null", *inject, f"-p{fork.pid}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        said = tracer.stderr.readline()
        ours.send("go")
        fork.join()
    assert "attached" in said, said
    assert fork.exitcode in (0, -signal.SIGKILL)
    return fork.exitcode != 0


def _main(strace, code, start, parent, *calls):
    os.chdir(shutil.copytree(start, Path(parent, "unbroken")))
    exec(code, {})
    for call in calls:
        for count in itertools.count(1):
            os.chdir(shutil.copytree(start, folder := Path(parent, f"{call}-{count}")))
            if not _is_killed(strace, code, call, count):
                break
            print(folder.name, flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
