"""The seccomp filters that say which system calls a sandboxed program may make.

The system's libseccomp compiles them here, outside the sandbox, and `inside.py` installs them.
"""

import ctypes
import errno
import socket
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

# A call that this module does not list fails with ENOSYS, as on a kernel that lacks it, so
# libraries use their fallbacks. That keeps out the kernel's rarely used parts, any calls that the
# kernel gains later, and also:
# - memory that belongs to no process, and so would not be counted (memfd_create, System V IPC)
# - the organiser's keys in the kernel (keyctl)
# - ways to go on working while paused (timer_create, io_uring)
# - clone3, whose flags a filter cannot read
_ALLOWED = {
    "files": """
        access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat
        faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl
        fdatasync flock fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl
        lchown link linkat lseek lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2
        pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink
        readlinkat readv rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink
        symlinkat sync_file_range tee truncate umask unlink unlinkat utime utimensat utimes write
        writev""",
    "extended attributes": """
        fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr
        lremovexattr lsetxattr removexattr setxattr""",
    "memory": """
        brk madvise membarrier mincore mlock mlock2 mlockall mmap mprotect mremap msync munlock
        munlockall munmap pkey_alloc pkey_free pkey_mprotect""",
    "processes and threads": """
        arch_prctl clone execve execveat exit exit_group fork futex futex_waitv getcpu getpgid
        getpgrp getpid getppid getpriority getrlimit getrusage getsid gettid pidfd_open prctl
        prlimit64 restart_syscall rseq sched_get_priority_max sched_get_priority_min
        sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval
        sched_setparam sched_setscheduler sched_yield set_robust_list set_tid_address setpriority
        setrlimit vfork wait4 waitid""",
    "users": "capget getegid geteuid getgid getgroups getresgid getresuid getuid",
    "signals": """
        kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo
        rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4
        tgkill tkill""",
    "waiting": """
        epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2
        inotify_add_watch inotify_init inotify_init1 inotify_rm_watch poll ppoll pselect6 select""",
    "time": """
        alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer
        time timerfd_create timerfd_gettime timerfd_settime times""",
    "open sockets": """
        accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg
        recvmsg sendmmsg sendmsg sendto setsockopt shutdown""",
    "the machine": "getrandom riscv_flush_icache sysinfo uname",
}
# These calls report success to the program, but do nothing.
_IGNORED = {
    # All processes stay in the one process group that the sandbox monitor pauses, and on the cores
    # that the monitor allows.
    "groups and cores": "sched_setaffinity setpgid setsid",
    # make resets its user before each command, which the kernel refuses to an unmapped user.
    "users": "setgid setregid setresgid setresuid setreuid setuid",
}

_ALLOW, _FAIL_WITH = 0x7FFF_0000, 0x0005_0000  # `_FAIL_WITH` takes an errno in its low bits
_ON_OTHER_ARCHITECTURES, _MASKED_EQUAL, _UNKNOWN_CALL = 2, 7, -1  # from seccomp.h
_INT, _SOCKET_TYPE = 0xFFFF_FFFF, 0xF
_AF_NETLINK, _NETLINK_ROUTE = 16, 0
_F_SETLEASE, _CLONE_NEWUSER = 1024, 0x1000_0000
_TIOCSTI, _TIOCLINUX, _TIOCSETD = 0x5412, 0x541C, 0x5423


class _Comparison(ctypes.Structure):
    """libseccomp's test of one argument of a call."""

    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


class _Rule(NamedTuple):
    """What a filter does with one system call, if its arguments pass all the comparisons."""

    action: int
    call: str
    comparisons: tuple[_Comparison, ...] = ()


def _argument_is(argument: int, value: int, mask: int = _INT) -> _Comparison:
    """Compare only the bits that the kernel reads, so that setting other bits evades no rule."""
    return _Comparison(argument, _MASKED_EQUAL, mask, value)


@cache
def compiled_filters() -> tuple[bytes, ...]:
    """Return the filters as BPF programs. A call goes through only if every filter allows it.

    Raises `OSError` if libseccomp is missing.
    """
    # One libseccomp filter cannot allow a call for all but a few arguments, so there are two
    # filters.
    return _compile(_ALLOW, _refused_uses()), _compile(_FAIL_WITH | errno.ENOSYS, _allowed_calls())


def _allowed_calls() -> Iterator[_Rule]:
    for action, groups in ((_ALLOW, _ALLOWED), (_FAIL_WITH | 0, _IGNORED)):
        yield from (_Rule(action, call) for calls in groups.values() for call in calls.split())
    for call in ("socket", "socketpair"):
        yield _Rule(_ALLOW, call, (_argument_is(0, socket.AF_UNIX),))
    # Programs list the network's interfaces with a netlink socket.
    yield _Rule(_ALLOW, "socket", (_argument_is(0, _AF_NETLINK), _argument_is(2, _NETLINK_ROUTE)))
    for family in (socket.AF_INET, socket.AF_INET6):
        for kind, protocol in (
            (socket.SOCK_STREAM, socket.IPPROTO_TCP),
            (socket.SOCK_DGRAM, socket.IPPROTO_UDP),
        ):
            first_two = _argument_is(0, family), _argument_is(1, kind, _SOCKET_TYPE)
            for named in (0, protocol):
                yield _Rule(_ALLOW, "socket", (*first_two, _argument_is(2, named)))


def _refused_uses() -> Iterator[_Rule]:
    refuse = _FAIL_WITH | errno.EPERM
    # A lease on a runtime's file would stall everybody else who opens it.
    yield _Rule(refuse, "fcntl", (_argument_is(1, _F_SETLEASE),))
    yield _Rule(refuse, "clone", (_argument_is(0, _CLONE_NEWUSER, _CLONE_NEWUSER),))
    # These type into a terminal, or load a driver for one.
    for request in (_TIOCSTI, _TIOCLINUX, _TIOCSETD):
        yield _Rule(refuse, "ioctl", (_argument_is(1, request),))


def _compile(default: int, rules: Iterable[_Rule]) -> bytes:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(default))

    def call(function: str, *arguments: object) -> None:
        if code := getattr(library, function)(context, *arguments):
            raise OSError(-code, f"libseccomp failed in {function}")

    try:
        # The 32-bit interfaces number their calls differently, so they are refused entirely.
        call("seccomp_attr_set", _ON_OTHER_ARCHITECTURES, _FAIL_WITH | errno.ENOSYS)
        for action, name, comparisons in rules:
            number = library.seccomp_syscall_resolve_name(name.encode())
            if number != _UNKNOWN_CALL:  # a call that is newer than libseccomp stays refused
                array = (_Comparison * len(comparisons))(*comparisons)
                call("seccomp_rule_add_array", action, number, len(array), array)
        with tempfile.TemporaryFile() as file:
            call("seccomp_export_bpf", file.fileno())
            file.seek(0)
            return file.read()
    finally:
        library.seccomp_release(context)
