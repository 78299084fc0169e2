"""The first program in the sandbox. It gives up its rights, then becomes the bot's command.

It runs as a script, with the standard library alone.
"""

import ctypes
import errno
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
_PR_SET_SECCOMP = 22

# By processor: its number in a filter, and its column in the tables below.
_PROCESSORS = {"x86_64": (0xC000_003E, 0), "aarch64": (0xC000_00B7, 1)}
# These seem to succeed. So all processes stay in the one group that the warden pauses, and on the
# cores that it gives them.
_IGNORED = {"setsid": (112, 157), "setpgid": (109, 154), "sched_setaffinity": (203, 122)}
_MISSING = {
    # Memory that belongs to no process, and so would not be counted.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "shmget": (29, 194),
    "msgget": (68, 186),
    "semget": (64, 190),
    # The organiser's keys in the kernel.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # Ways to go on working while paused.
    "timer_create": (222, 107),
    "io_uring_setup": (425, 425),
}
_SOCKET = (41, 198)


def call_libc(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*map(ctypes.c_ulong, arguments)):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _filter_system_calls() -> None:
    if (machine := os.uname().machine) not in _PROCESSORS:
        raise OSError(f"the sandbox runs on x86_64 and aarch64, and this is {machine}")
    processor, column = _PROCESSORS[machine]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    error, allow = 0x0005_0000, 0x7FFF_0000
    missing = (answer, 0, 0, error | errno.ENOSYS)
    # The 32-bit interfaces number their calls differently, so they are missing whole.
    steps = [(load, 0, 0, 4), (if_equal, 1, 0, processor), missing]
    steps += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x4000_0000), missing]
    for calls, outcome in ((_IGNORED, (answer, 0, 0, error)), (_MISSING, missing)):
        for numbers in calls.values():
            steps += [(if_equal, 0, 1, numbers[column]), outcome]
    # No network namespace keeps a virtual machine's sockets from its host.
    steps += [(if_equal, 0, 3, _SOCKET[column]), (load, 0, 0, 16)]
    steps += [(if_equal, 0, 1, socket.AF_VSOCK), missing, (answer, 0, 0, allow)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    call_libc("prctl", _PR_SET_SECCOMP, 2, ctypes.addressof(program), 0, 0)


def _give_up_rights(processes: int) -> None:
    if os.getuid() == 0:  # no limit on processes holds for root
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    # In a user namespace of its own, only the bot's processes count. As no user is mapped into
    # it, the bot has no rights there, and can make no further one.
    call_libc("unshare", CLONE_NEWUSER)
    for limit, most in (
        (resource.RLIMIT_NPROC, processes + 1),  # the one too many is what the warden sees
        (resource.RLIMIT_NOFILE, _MOST_OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_MSGQUEUE, 0),
        (resource.RLIMIT_NICE, 0),
        (resource.RLIMIT_RTPRIO, 0),
    ):
        hard = resource.getrlimit(limit)[1]
        resource.setrlimit(limit, (most if hard < 0 else min(most, hard),) * 2)
    _filter_system_calls()


def main() -> int:
    orders = json.loads(sys.argv[1])
    Path("/proc/self/oom_score_adj").write_text("1000")  # the kernel ends it before the referee
    paths = ["/proc/self/ns/net", "/proc", "/bot", "/tmp", "/dev/shm"]
    handles = [os.pidfd_open(1), *(os.open(path, os.O_RDONLY) for path in paths)]
    if orders["proxy"]:
        handles.append(socket.create_server(("127.0.0.1", PROXY_PORT)).detach())
    _give_up_rights(orders["processes"])
    with socket.socket(fileno=orders["warden"]) as warden:
        socket.send_fds(warden, [b"up"], handles)
        if not warden.recv(1):  # nothing of the bot's runs unwatched
            return CANNOT_START
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
        signal.signal(number, signal.SIG_DFL)
    *earlier, command = orders["commands"]
    try:
        if orders["builds"]:
            for entry in Path("/source").iterdir():
                if entry.is_dir() and not entry.is_symlink():
                    shutil.copytree(entry, entry.name, symlinks=True)
                else:
                    shutil.copy2(entry, entry.name, follow_symlinks=False)
        for each in earlier:
            if code := subprocess.call(each):
                return code
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        print(f"[cannot run {command[0]} in the sandbox: {error}]")
        return CANNOT_START


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as failure:
        sys.exit(str(failure))
