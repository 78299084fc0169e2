"""The sandbox monitor: a process that starts bubblewrap, and enforces the limits from outside it.

It reads a `SandboxSpec` from standard input. A second line of input means that the bot has finished
starting. From then on, the bot may be paused while nobody waits for a reply from it. When the input
closes, the monitor ends the sandbox. If the monitor is killed, the sandbox dies too.

The optional argument is the path of a status file, in which the monitor writes the port where it
answers pings. That lets the referee tell a failed monitor from a crashed bot, as only a crash is
the bot's fault. See `system/monitoring.py`.
"""

import fcntl
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from arena.sandbox import inside
from arena.sandbox.socket_broker import ActivitySignal, hand_out_sockets, open_broker
from arena.sandbox.spec import (
    BREACH_FILE,
    BREACHED,
    FAILED,
    MB,
    NO_SANDBOX,
    Sandbox,
    SandboxSpec,
    over,
)
from arena.system.folders import FILE_BYTES, TooLarge, copy_folder
from arena.system.monitoring import CANNOT_START, STARTED, Liveness, Log
from arena.system.parent_process import take_input

_TICK_S, _IDLE_TICK_S = 0.02, 0.1
_CPU_WINDOW_S, _CONFINED_S = 0.2, 10.0
_NS_GET_USERNS = 0xB701


def _bubblewrap(spec: SandboxSpec, channel: int) -> list[str]:
    """Return the command that runs `inside.py` in a sandbox.

    `channel` is the descriptor of the socket over which `inside.py` talks to this monitor.
    """
    builds, limits = spec.result is not None, spec.limits
    # Each disk is a little larger than the limit, so that a bot can be seen to exceed the limit.
    disk = ["--perms", "1777", "--size", str((limits.disk_mb + 1) * MB), "--tmpfs"]
    words = [spec.bubblewrap, "--die-with-parent", "--hostname", "sandbox", "--cap-drop", "ALL"]
    # The bot's processes are then one group to pause, and can send bubblewrap itself no signal.
    words += ["--new-session"]
    words += [f"--unshare-{kind}" for kind in ("pid", "net", "ipc", "uts", "cgroup-try")]
    if os.getuid() == 0:  # only so that `inside` can become nobody
        words += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    else:
        words += ["--unshare-user"]
    words += ["--proc", "/proc", "--dev", "/dev", *disk, "/dev/shm", *disk, "/tmp"]
    shown = spec.shown | {"/source": spec.folder}
    for name, text in (
        ("hosts", "127.0.0.1 localhost sandbox\n"),
        ("passwd", f"nobody:x:{inside.NOBODY}:{inside.NOBODY}::/tmp:/bin/sh\n"),
    ):
        (file := Path(spec.work, name)).write_text(text)
        file.chmod(0o644)
        shown[f"/etc/{name}"] = str(file)
    for place, real in shown.items():
        # Left to itself, bubblewrap would create the mount's parent folders so that only their
        # owner could enter them.
        words += ["--perms", "0755", "--dir", str(Path(place).parent), "--ro-bind", real, place]
    # /bot gets twice disk_mb: once for the copy of the bot's folder, and once for what the bot
    # writes.
    words += ["--perms", "1777", "--size", str((2 * limits.disk_mb + 1) * MB), "--tmpfs", "/bot"]
    words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/bot"]
    script = Path(inside.__file__).relative_to(Path(__file__).parents[2])
    settings = {
        "monitor": channel,
        "commands": spec.commands,
        "processes": limits.processes,
        "filters": [code.hex() for code in spec.filters],
        "proxy": builds and limits.build_network,
    }
    return [*words, sys.executable, "-I", "-S", f"/arena/{script}", json.dumps(settings)]


def _join_network(network: int) -> None:
    """Move this process into the network namespace that the descriptor `network` refers to."""
    if os.getuid() != 0:
        inside.call_libc("setns", fcntl.ioctl(network, _NS_GET_USERNS), inside.CLONE_NEWUSER)
    inside.call_libc("setns", network, inside.CLONE_NEWNET)


def _pid_of(pidfd: int) -> int:
    """Return a process's id as this process sees it, or -1 if it has ended."""
    info = Path(f"/proc/self/fdinfo/{pidfd}").read_text()
    return int(re.findall(r"^Pid:\s+(-?\d+)", info, re.MULTILINE)[0])


def _is_intact(bubblewrap: subprocess.Popen[bytes]) -> bool:
    """Return whether nobody has killed bubblewrap, whose own exit codes are never negative."""
    return (bubblewrap.poll() or 0) >= 0


def _in_background(task: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=task, args=arguments, daemon=True)
    thread.start()
    return thread


class Usage(NamedTuple):
    """One measurement of a sandbox. `breach` describes the limit that it exceeds, if any."""

    cpu_s: float
    pids: list[str]
    breach: str | None


class Meter:
    """Measures a sandbox against its limits. What its disks hold at the start does not count."""

    def __init__(self, limits: Sandbox, proc: int, disks: Sequence[int]) -> None:
        """`proc` and `disks` are descriptors of the sandbox's /proc and its writable folders."""
        self._limits, self._proc, self._disks = limits, proc, disks
        self._page_bytes, self._ticks_per_s = os.sysconf("SC_PAGESIZE"), os.sysconf("SC_CLK_TCK")
        self._stored_at_start = self._stored()

    def measure(self) -> Usage:
        ticks = threads = 0
        resident: dict[str, int] = {}
        for pid in filter(str.isdigit, os.listdir(self._proc)):  # noqa: PTH208 (an open folder)
            with suppress(FileNotFoundError, ProcessLookupError, IndexError):  # it has just ended
                fields = self._stat(pid)
                ticks += sum(map(int, fields[11:15]))
                if pid != "1":  # process 1 is bubblewrap's, and not the bot's
                    threads += int(fields[17])
                    # The main thread has ended, but other threads may live on with all the
                    # process's memory.
                    if fields[0] == b"Z":
                        pid = f"{pid}/task/{self._last_thread(pid)}"
                        fields = self._stat(pid)
                    resident[pid] = int(fields[21]) * self._page_bytes
        return Usage(ticks / self._ticks_per_s, list(resident), self._breach(threads, resident))

    def _breach(self, threads: int, resident: dict[str, int]) -> str | None:
        limits, most = self._limits, self._limits.memory_mb * MB
        if threads > limits.processes:
            return over(limits, "processes")
        # The sum of resident sizes is cheap, but counts a shared page once for each process that
        # shares it. So it only decides whether the exact sum is worth computing.
        if (
            sum(resident.values()) > most
            and sum(map(self._proportional_size, resident.items())) > most
        ):
            return over(limits, "memory_mb")
        written = self._stored() - self._stored_at_start
        return over(limits, "disk_mb") if written > limits.disk_mb * MB else None

    def _stored(self) -> int:
        return sum(
            (disk.f_blocks - disk.f_bfree) * disk.f_frsize
            + (disk.f_files - disk.f_ffree) * FILE_BYTES
            for disk in map(os.statvfs, self._disks)
        )

    def _proportional_size(self, process: tuple[str, int]) -> int:
        """Return a process's memory in bytes, with shared pages split among their users."""
        pid, resident = process
        try:
            text = self._read(f"{pid}/smaps_rollup")
        except PermissionError:
            return resident
        except (FileNotFoundError, ProcessLookupError):
            return 0
        return 1024 * sum(map(int, re.findall(rb"^(?:Swap)?Pss: +(\d+)", text, re.MULTILINE)))

    def _last_thread(self, pid: str) -> str:
        return os.listdir(f"/proc/self/fd/{self._proc}/{pid}/task")[-1]  # noqa: PTH208

    def _stat(self, pid: str) -> list[bytes]:
        return self._read(f"{pid}/stat").rpartition(b")")[2].split()

    def _read(self, path: str) -> bytes:
        file = os.open(path, os.O_RDONLY, dir_fd=self._proc)
        try:
            return os.read(file, 4096)
        finally:
            os.close(file)


class _CoreLimiter:
    """Confines a sandbox that uses over half of the cores to one half of them, for a while."""

    def __init__(self, pid: int) -> None:
        self._pid, self._all = pid, sorted(os.sched_getaffinity(0))
        self._half = self._all[-max(1, len(self._all) // 2) :]
        self._since, self._cpu_s = time.monotonic(), 0.0
        self._confined_until: float | None = None

    def note(self, cpu_s: float) -> None:
        """Take the sandbox's total CPU time so far, and confine or release it."""
        if (now := time.monotonic()) < self._since + _CPU_WINDOW_S:
            return
        if (cpu_s - self._cpu_s) / (now - self._since) > len(self._half) + 0.3:
            self._confined_until = now + _CONFINED_S
            self._allow(self._half)
        elif self._confined_until is not None and now > self._confined_until:
            self._confined_until = None
            self._allow(self._all)
        self._since, self._cpu_s = now, cpu_s

    def _allow(self, cores: list[int]) -> None:
        import psutil

        with suppress(psutil.Error):
            for process in psutil.Process(self._pid).children(recursive=True):
                with suppress(psutil.Error):
                    for thread in process.threads():
                        with suppress(OSError):
                            os.sched_setaffinity(thread.id, cores)


class _Enforcer:
    """Holds a running sandbox to its limits, and pauses it while nobody waits for its bot."""

    def __init__(
        self, sandbox: subprocess.Popen[bytes], group: int, meter: Meter, pipe: IO[bytes]
    ) -> None:
        self._group = group
        self._sandbox, self._meter, self._cores = sandbox, meter, _CoreLimiter(sandbox.pid)
        self._is_present = self._must_stop = False
        _in_background(self._listen, pipe)

    def _listen(self, pipe: IO[bytes]) -> None:
        self._is_present = bool(pipe.readline())
        pipe.read()
        self._must_stop = True

    def _signal(self, number: int) -> None:
        if self._group > 0:
            with suppress(ProcessLookupError):  # the bot has just ended
                os.killpg(self._group, number)

    def run(self, spec: SandboxSpec, activity: ActivitySignal) -> str | None:
        """Watch until the sandbox ends or must be ended. Return the exceeded limit, if any."""
        start, before, is_paused = time.monotonic(), self._meter.measure(), False
        while self._sandbox.poll() is None and not self._must_stop:
            if (usage := self._meter.measure()).breach:
                return usage.breach
            if spec.result is not None and time.monotonic() > start + spec.limits.build_s:
                return over(spec.limits, "build_s")
            self._cores.note(usage.cpu_s)
            has_worked, before = usage != before, usage
            if activity.was_active():
                if is_paused:
                    is_paused = False
                    self._signal(signal.SIGCONT)
                time.sleep(_TICK_S)
                continue
            if has_worked and self._is_present:
                is_paused = True
                self._signal(signal.SIGSTOP)
            if select.select([activity], [], [], _IDLE_TICK_S if self._is_present else _TICK_S)[0]:
                is_paused = False
                self._signal(signal.SIGCONT)
        return None


def _run(
    spec: SandboxSpec, pipe: IO[bytes], log: Log, liveness: Liveness
) -> tuple[int, str | None]:
    """Run the sandbox to its end. Return this process's exit code, and any exceeded limit."""
    broker, activity = open_broker(spec.work), ActivitySignal(spec.work)
    channel, theirs = socket.socketpair()
    with theirs:
        sandbox = subprocess.Popen(
            _bubblewrap(spec, theirs.fileno()),
            env=spec.environment,  # bubblewrap's environment can be read from inside the sandbox
            cwd="/",
            stdin=subprocess.PIPE,  # left open: some servers stop at the end of their input
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # so that the sandbox has no terminal
            umask=0o022,
        )
    assert sandbox.stdout is not None
    if not (handles := socket.recv_fds(channel, 2, 7)[1]):
        log.drain(sandbox.stdout)
        return NO_SANDBOX, None
    init, network, proc, *disks = handles[:6]
    folder = disks[0]
    if spec.result is None:
        _join_network(network)  # which only a process with one thread may do
        _in_background(hand_out_sockets, broker)
    if handles[6:]:
        from arena.sandbox import proxy

        _in_background(proxy.serve, handles[6], spec.allow_networks, log.say)
    draining, meter = _in_background(log.drain, sandbox.stdout), Meter(spec.limits, proc, disks)
    liveness.answer_pings(group := _pid_of(init), lambda: _is_intact(sandbox))
    channel.send(b".")
    breach = _Enforcer(sandbox, group, meter, pipe).run(spec, activity)
    if _is_intact(sandbox):
        liveness.conclude()
    code = sandbox.returncode
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(init, signal.SIGKILL)
    select.select([init], [], [])  # init is the last of the sandbox's processes to end
    sandbox.kill()
    sandbox.wait()
    draining.join(timeout=1)
    if breach := breach or meter.measure().breach:
        return BREACHED, breach
    if code:
        limits = spec.limits
        log.say(
            f"[the command ended with code {code}, in a sandbox with memory_mb = "
            f"{limits.memory_mb}, processes = {limits.processes} and disk_mb = {limits.disk_mb}]"
        )
    if code != 0:
        return CANNOT_START if code == CANNOT_START else FAILED, None
    return (0, None) if spec.result is None else _copy_build_out(folder, Path(spec.result), spec)


def _copy_build_out(folder: int, result: Path, spec: SandboxSpec) -> tuple[int, str | None]:
    """Copy a finished build's folder out of the sandbox, and return what `_run` returns.

    No process is left that could change the folder during the copy.
    """
    try:
        copy_folder(Path(f"/proc/self/fd/{folder}"), result, spec.limits.disk_mb * MB)
    except TooLarge:
        return BREACHED, over(spec.limits, "disk_mb")
    except OSError as error:
        return BREACHED, f"what it made cannot be kept ({error.strerror or error}): correct that"
    return 0, None


def main() -> int:
    pipe = take_input()
    if not (line := pipe.readline()):
        return 0
    spec = msgspec.json.decode(line, type=SandboxSpec)
    log = Log(spec.log)
    log.write(STARTED)
    try:
        code, breach = _run(spec, pipe, log, Liveness(next(map(Path, sys.argv[1:]), None)))
    except OSError as error:
        log.say(str(error))
        return NO_SANDBOX
    if breach:
        log.say(f"[{breach}]")
        Path(spec.work, BREACH_FILE).write_text(breach, encoding="utf-8")
    return code


if __name__ == "__main__":
    os._exit(main())  # the threads may still be blocked in a read
