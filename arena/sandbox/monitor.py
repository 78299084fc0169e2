"""The keeper of a sandboxed command: starts bubblewrap, and holds what is in it to the limits.

This is a process of its own, outside the sandbox. Its input brings its orders, then a line once the
bot is present. It ends the sandbox when that input closes, and the sandbox dies with it. Its
argument, if it has one, is its status file.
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
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from arena.bots.folders import TooLarge, copy_folder
from arena.bots.liveness import Liveness
from arena.bots.process_monitor import CANNOT_START, STARTED, Log
from arena.sandbox import inside
from arena.sandbox.socket_broker import ActivitySignal, hand_out_sockets, open_broker
from arena.sandbox.spec import BREACHED, FAILED, NO_SANDBOX, Orders
from arena.sandbox.usage import MB, Meter, over
from arena.system.parent_process import take_input

_TICK_S, _RESTING_TICK_S = 0.02, 0.1
_GREED_WINDOW_S, _CONFINED_S = 0.2, 10.0
_NS_GET_USERNS = 0xB701


def _bubblewrap(orders: Orders, channel: int) -> list[str]:
    builds, limits = orders.result is not None, orders.limits
    # A little over the limit, so that a breach shows.
    disk = ["--perms", "1777", "--size", str((limits.disk_mb + 1) * MB), "--tmpfs"]
    words = [orders.bubblewrap, "--die-with-parent", "--hostname", "sandbox", "--cap-drop", "ALL"]
    # The bot's processes are then one group to pause, and can send bubblewrap itself no signal.
    words += ["--new-session"]
    words += [f"--unshare-{kind}" for kind in ("pid", "net", "ipc", "uts", "cgroup-try")]
    if os.getuid() == 0:  # only so that `inside` can become nobody
        words += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    else:
        words += ["--unshare-user"]
    words += ["--proc", "/proc", "--dev", "/dev", *disk, "/dev/shm", *disk, "/tmp"]
    shown = orders.shown | {"/source": orders.folder}
    for name, text in (
        ("hosts", "127.0.0.1 localhost sandbox\n"),
        ("passwd", f"nobody:x:{inside.NOBODY}:{inside.NOBODY}::/tmp:/bin/sh\n"),
    ):
        (file := Path(orders.work, name)).write_text(text)
        file.chmod(0o644)
        shown[f"/etc/{name}"] = str(file)
    for place, real in shown.items():
        # Left to itself, bubblewrap would make the folders above it for their owner alone.
        words += ["--perms", "0755", "--dir", str(Path(place).parent), "--ro-bind", real, place]
    # This holds a copy of the folder, which may take disk_mb too, and what is written there.
    words += ["--perms", "1777", "--size", str((2 * limits.disk_mb + 1) * MB), "--tmpfs", "/bot"]
    words += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/bot"]
    script = Path(inside.__file__).relative_to(Path(__file__).parents[2])
    first = {
        "warden": channel,
        "commands": orders.commands,
        "processes": limits.processes,
        "filters": [code.hex() for code in orders.filters],
        "proxy": builds and limits.build_network,
    }
    return [*words, sys.executable, "-I", "-S", f"/arena/{script}", json.dumps(first)]


def _join_network(network: int) -> None:
    if os.getuid() != 0:
        inside.call_libc("setns", fcntl.ioctl(network, _NS_GET_USERNS), inside.CLONE_NEWUSER)
    inside.call_libc("setns", network, inside.CLONE_NEWNET)


def _pid_of(pidfd: int) -> int:
    """Return a process's id as this process sees it, or -1 if it has ended."""
    facts = Path(f"/proc/self/fdinfo/{pidfd}").read_text()
    return int(re.findall(r"^Pid:\s+(-?\d+)", facts, re.MULTILINE)[0])


def _is_intact(bubblewrap: subprocess.Popen[bytes]) -> bool:
    """Return whether nobody has killed bubblewrap, whose own exit codes are never negative."""
    return (bubblewrap.poll() or 0) >= 0


def _in_background(task: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=task, args=arguments, daemon=True)
    thread.start()
    return thread


class _Cores:
    """Confines a sandbox that takes over half of the cores to one half, for a while."""

    def __init__(self, pid: int) -> None:
        self._pid, self._all = pid, sorted(os.sched_getaffinity(0))
        self._half = self._all[-max(1, len(self._all) // 2) :]
        self._since, self._cpu_s = time.monotonic(), 0.0
        self._confined_until: float | None = None

    def note(self, cpu_s: float) -> None:
        if (now := time.monotonic()) < self._since + _GREED_WINDOW_S:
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


class _Watch:
    """Holds a running sandbox to its limits, and pauses it while nobody waits for its bot."""

    def __init__(
        self, sandbox: subprocess.Popen[bytes], group: int, meter: Meter, pipe: IO[bytes]
    ) -> None:
        self._group = group
        self._sandbox, self._meter, self._cores = sandbox, meter, _Cores(sandbox.pid)
        self._is_present = self._is_dismissed = False
        _in_background(self._listen, pipe)

    def _listen(self, pipe: IO[bytes]) -> None:
        self._is_present = bool(pipe.readline())
        pipe.read()
        self._is_dismissed = True

    def _signal(self, number: int) -> None:
        if self._group > 0:
            with suppress(ProcessLookupError):  # the bot has just ended
                os.killpg(self._group, number)

    def until_the_end(self, orders: Orders, activity: ActivitySignal) -> str | None:
        """Returns the breach, if that is what ends it."""
        start, before, is_paused = time.monotonic(), self._meter.measure(), False
        while self._sandbox.poll() is None and not self._is_dismissed:
            if (usage := self._meter.measure()).breach:
                return usage.breach
            if orders.result is not None and time.monotonic() > start + orders.limits.build_s:
                return over(orders.limits, "build_s")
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
            if select.select([activity], [], [], _RESTING_TICK_S if self._is_present else _TICK_S)[
                0
            ]:
                is_paused = False
                self._signal(signal.SIGCONT)
        return None


def _run(orders: Orders, pipe: IO[bytes], log: Log, liveness: Liveness) -> tuple[int, str | None]:
    """The exit code for the warden, and the breach if there was one."""
    broker, activity = open_broker(orders.work), ActivitySignal(orders.work)
    channel, theirs = socket.socketpair()
    with theirs:
        sandbox = subprocess.Popen(
            _bubblewrap(orders, theirs.fileno()),
            env=orders.environment,  # bubblewrap's own can be read from inside
            cwd="/",
            stdin=subprocess.PIPE,  # left open: some servers stop at the end of their input
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # it has no terminal
            umask=0o022,
        )
    assert sandbox.stdout is not None
    if not (handles := socket.recv_fds(channel, 2, 7)[1]):
        log.drain(sandbox.stdout)
        return NO_SANDBOX, None
    init, network, proc, *disks = handles[:6]
    folder = disks[0]
    if orders.result is None:
        _join_network(network)  # which only a process with one thread may do
        _in_background(hand_out_sockets, broker)
    if handles[6:]:
        from arena.sandbox import proxy

        _in_background(proxy.serve, handles[6], orders.allow_networks, log.say)
    draining, meter = _in_background(log.drain, sandbox.stdout), Meter(orders.limits, proc, disks)
    liveness.answer_pings(group := _pid_of(init), lambda: _is_intact(sandbox))
    channel.send(b".")
    breach = _Watch(sandbox, group, meter, pipe).until_the_end(orders, activity)
    if _is_intact(sandbox):
        liveness.conclude()
    code = sandbox.returncode
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(init, signal.SIGKILL)
    select.select([init], [], [])  # it is the last of the sandbox's processes to end
    sandbox.kill()
    sandbox.wait()
    draining.join(timeout=1)
    if breach := breach or meter.measure().breach:
        return BREACHED, breach
    if code:
        limits = orders.limits
        log.say(
            f"[the command ended with code {code}, in a sandbox with memory_mb = "
            f"{limits.memory_mb}, processes = {limits.processes} and disk_mb = {limits.disk_mb}]"
        )
    if code != 0:
        return CANNOT_START if code == CANNOT_START else FAILED, None
    return (0, None) if orders.result is None else _keep(folder, Path(orders.result), orders)


def _keep(folder: int, result: Path, orders: Orders) -> tuple[int, str | None]:
    """Copies a build's folder out. Nothing runs in there any more that could change it."""
    try:
        copy_folder(Path(f"/proc/self/fd/{folder}"), result, orders.limits.disk_mb * MB)
    except TooLarge:
        return BREACHED, over(orders.limits, "disk_mb")
    except OSError as error:
        return BREACHED, f"what it made cannot be kept ({error.strerror or error}): correct that"
    return 0, None


def main() -> int:
    pipe = take_input()
    if not (line := pipe.readline()):
        return 0
    orders = msgspec.json.decode(line, type=Orders)
    log = Log(orders.log)
    log.write(STARTED)
    try:
        code, breach = _run(orders, pipe, log, Liveness(next(map(Path, sys.argv[1:]), None)))
    except OSError as error:
        log.say(str(error))
        return NO_SANDBOX
    if breach:
        log.say(f"[{breach}]")
        Path(orders.work, "verdict").write_text(breach, encoding="utf-8")
    return code


if __name__ == "__main__":
    os._exit(main())  # the threads may still be blocked in a read
