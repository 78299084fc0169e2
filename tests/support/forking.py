"""This module forks the workers of a run from a process that has done their imports.

Starting Python and importing NumPy and Jinja is most of what a small run costs. A fork runs the
same module, in a process of its own, over the same pipes. Commands that a test starts as processes
still start their helpers in the usual way.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import contextmanager, suppress
from functools import cache
from unittest import mock

import trio

from arena.system.child_process import PACKAGE_ROOT, Child

_FORKED_WORKERS = ("publishing", "luck", "season")
_MAX_REQUEST_BYTES = 1 << 20


@contextmanager
def forked_helpers():
    """In this block, the arena's publishing and luck workers are forks. Only Linux forks safely."""
    start_afresh = Child.start

    async def start(module, kind, *arguments):
        if sys.platform == "linux" and arguments and arguments[0] in _FORKED_WORKERS:
            return Child(_Fork(module, arguments), kind)
        return await start_afresh(module, kind, *arguments)

    with mock.patch.object(Child, "start", start):
        yield


class _Fork:
    """This is a forked process, with as much of `trio.Process` as `Child` uses."""

    def __init__(self, module, arguments):
        its_input, our_output = os.pipe()
        our_input, its_output = os.pipe()
        # The fork is not our child, so we learn of its end from a socket that it holds open.
        self._lifeline, its_lifeline = socket.socketpair()
        request = json.dumps([module, arguments, dict(os.environ)]).encode()
        with its_lifeline:
            socket.send_fds(_server(), [request], [its_input, its_output, its_lifeline.fileno()])
        os.close(its_input)
        os.close(its_output)
        self.pid = int(_server().recv(100))
        self.stdin = trio.lowlevel.FdStream(our_output)
        self.stdout = trio.lowlevel.FdStream(our_input)

    def __del__(self):
        self._lifeline.close()

    @property
    def returncode(self):
        """This is None while the fork runs, and then 0, since only its parent learns the code."""
        try:
            self._lifeline.recv(1, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return None
        return 0

    async def wait(self):
        await trio.lowlevel.wait_readable(self._lifeline)

    def kill(self):
        if self.returncode is None:
            os.kill(self.pid, signal.SIGKILL)


@cache
def _server():
    """This returns a socket to the process that forks, which ends when the socket closes."""
    ours, its = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with its:
        process = subprocess.Popen(
            [sys.executable, "-m", __name__], cwd=PACKAGE_ROOT, stdin=its, start_new_session=True
        )
    atexit.register(process.wait)
    atexit.register(ours.close)  # the last to be registered is the first to run
    return ours


def _warm_up():
    import jinja2

    import arena.analysis.luck
    import arena.publishing.folder
    import arena.tournament.round_folder  # noqa: F401

    for each in gc.get_objects():
        if type(each) is jinja2.Environment and each.loader:
            for name in each.list_templates(filter_func=lambda name: "/" not in name):
                each.get_template(name)
    gc.freeze()  # or a fork's first collection would copy every page of memory


def _serve(channel):
    while True:
        request, descriptors, *_ = socket.recv_fds(channel, _MAX_REQUEST_BYTES, 3)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if not request:
            return
        if not (pid := os.fork()):
            channel.detach()
            _run_as_main(*json.loads(request), *descriptors[:2])
        for descriptor in descriptors:
            os.close(descriptor)
        channel.send(b"%d" % pid)


def _run_as_main(module, arguments, environment, its_input, its_output):
    try:
        os.setsid()
        os.dup2(its_input, 0)
        os.dup2(its_output, 1)
        os.close(its_input)
        os.close(its_output)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv[1:] = arguments
        sys.modules.pop(module, None)
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


if __name__ == "__main__":
    _warm_up()
    _serve(socket.socket(fileno=0))
