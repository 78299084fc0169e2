"""The seccomp filters, as a program in the sandbox meets them. No socket is ever connected."""

import ctypes
import json

import pytest

from arena.bots.builds import Builds
from arena.bots.entrant import Launched
from arena.sandbox import system_calls
from arena.sandbox.spec import Sandbox
from tests.support.tools import require

REFUSED = """
    add_key bpf chroot clone3 fanotify_init finit_module fsopen io_setup io_uring_setup kcmp keyctl
    mbind memfd_create mount move_pages mq_open msgget name_to_handle_at perf_event_open personality
    pidfd_getfd process_vm_readv process_vm_writev ptrace quotactl semget setns shmget syslog
    timer_create unshare userfaultfd vmsplice""".split()  # noqa: SIM905
# A call that gets past the filter fails on these arguments, but with another error than ENOSYS.
PROBE = """
import ctypes, errno, fcntl, json, os, socket, sys, termios

libc, seccomp = ctypes.CDLL(None, use_errno=True), ctypes.CDLL("libseccomp.so.2")

def error(name, *arguments):
    number = seccomp.seccomp_syscall_resolve_name(name.encode())
    assert number >= 0, name
    if libc.syscall(*map(ctypes.c_long, (number, *arguments))) < 0:
        return errno.errorcode[ctypes.get_errno()]

def passes(*call):
    return error(*call) != "ENOSYS"

own, terminal, high = os.open("own", os.O_CREAT | os.O_RDONLY), os.openpty()[1], 1 << 32
print(json.dumps({
    "calls": [name for name in sys.argv[1:] if passes(name, *[-1] * 6)],
    "families": [n for n in range(64) if any(passes("socket", n, kind, 0) for kind in range(1, 7))],
    "pairs": [n for n in range(64) if passes("socketpair", n, socket.SOCK_STREAM, 0, 0)],
    "ip": [[kind, n] for kind in range(11) for n in range(300) if passes("socket", 2, kind, n)],
    "netlink": [n for n in range(32) if passes("socket", 16, socket.SOCK_RAW, n)],
    "lease": [error("fcntl", own, fcntl.F_SETLEASE | extra, fcntl.F_RDLCK) for extra in (0, high)],
    "terminal": [error("ioctl", terminal, n, 0) for n in (termios.TIOCSTI, termios.TIOCSETD)],
    "lock": fcntl.lockf(own, fcntl.LOCK_SH),
}), file=open("found.json", "w"))
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    async def run(*command):
        bot = Launched(name="a", command=("a",), cwd=str(folder), build=command, sandbox=Sandbox())
        return (await Builds().prepare(bot, tmp_path)).folder

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "bot").mkdir()
    (folder / "probe.py").write_text(PROBE)
    (folder / "Makefile").write_text("made:\n\ttimeout 60 cp -p probe.py made\n")
    return run


async def test_only_ordinary_calls_and_sockets_are_allowed(build):
    built = await build("$PYTHON", "probe.py", *REFUSED, "read")
    assert json.loads((built / "found.json").read_text()) == {
        "calls": ["read"],
        "families": [1, 2, 10, 16],  # Unix, IPv4, IPv6 and netlink
        "pairs": [1],
        "ip": [[1, 0], [1, 6], [2, 0], [2, 17]],  # TCP and UDP
        "netlink": [0],
        "lease": ["EPERM", "EPERM"],
        "terminal": ["EPERM", "EPERM"],
        "lock": None,
    }


async def test_make_and_the_usual_tools_work(build):
    require("make")
    assert (await build("make") / "made").read_text() == PROBE


def test_libseccomp_knows_the_listed_calls():
    """A misspelt name would be skipped like a call that is newer than the library."""
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    unknown = {
        rule.call for rule in system_calls._allowed_calls() if resolve(rule.call.encode()) == -1
    }
    assert unknown <= {"fchmodat2", "futex_waitv"}
