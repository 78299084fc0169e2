"""The first program in the sandbox. It gives up its privileges, then becomes the bot's command.

It runs as a script with only the standard library, and its argument is its settings as JSON. Before
any of the bot's code runs, it sends the sandbox monitor, which is outside, the descriptors that the
monitor needs in order to measure and reach the sandbox.
"""

import ctypes
import json
import os
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

NOBODY = 65534
PROXY_PORT = 3128
CANNOT_START = 127
CLONE_NEWUSER, CLONE_NEWNET = 0x1000_0000, 0x4000_0000
_MOST_OPEN_FILES = 1024
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, _BPF_STEP_BYTES = 22, 2, 8


def call_libc(name: str, *arguments: int) -> None:
    """Call a function of the C library that returns 0 on success, or raise `OSError`."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*map(ctypes.c_ulong, arguments)):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _install_filter(code: bytes) -> None:
    """Install a seccomp filter of `system_calls.py`, for this process and all that it starts."""
    steps = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // _BPF_STEP_BYTES, ctypes.addressof(steps))
    program = ctypes.create_string_buffer(header)
    call_libc("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program), 0, 0)


def _copy_source() -> None:
    """Fill /bot, which is private and in memory, from the read-only folder at /source."""
    for entry in Path("/source").iterdir():
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, entry.name, symlinks=True)
        else:
            shutil.copy2(entry, entry.name, follow_symlinks=False)


def _drop_privileges(processes: int) -> None:
    if os.getuid() == 0:  # root is exempt from the limit on processes
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    # In a user namespace of its own, only the bot's processes count. As no user is mapped into that
    # namespace, the bot has no rights in it, and cannot create another user namespace.
    call_libc("unshare", CLONE_NEWUSER)
    for limit, most in (
        # One extra process is allowed, so that the monitor can see the bot exceed its limit.
        (resource.RLIMIT_NPROC, processes + 1),
        (resource.RLIMIT_NOFILE, _MOST_OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_MSGQUEUE, 0),
        (resource.RLIMIT_NICE, 0),
        (resource.RLIMIT_RTPRIO, 0),
    ):
        hard = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (most if hard < 0 else min(most, hard),) * 2)


def main() -> int:
    settings = json.loads(sys.argv[1])
    Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, kill the bot first
    paths = ["/proc/self/ns/net", "/proc", "/bot", "/tmp", "/dev/shm"]
    handles = [os.pidfd_open(1), *(os.open(path, os.O_RDONLY) for path in paths)]
    if settings["proxy"]:
        handles.append(socket.create_server(("127.0.0.1", PROXY_PORT)).detach())
    _drop_privileges(settings["processes"])
    for code in settings["filters"]:
        _install_filter(bytes.fromhex(code))
    _copy_source()  # before the monitor starts to count what is written
    with socket.socket(fileno=settings["monitor"]) as monitor:
        socket.send_fds(monitor, [b"up"], handles)
        if not monitor.recv(1):  # wait until the monitor is watching
            return CANNOT_START
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
        signal.signal(number, signal.SIG_DFL)
    *earlier, last = settings["commands"]
    try:
        for command in earlier:
            if code := subprocess.call(command):
                return code
        command = last
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        print(f"[cannot run {command[0]} in the sandbox: {error}]")
        return CANNOT_START


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(str(failure))
