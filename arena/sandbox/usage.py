"""What a sandbox uses, read from its own /proc and its own disks."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from arena.bots.entrant import Sandbox

MB = 1 << 20
FILE_BYTES = 4096  # what a file costs besides its content


class Usage(NamedTuple):
    cpu_s: float
    pids: list[str]
    breach: str | None


def over(limits: Sandbox, key: str) -> str:
    """What happened, then a colon and what to do about it."""
    what, fix = {
        "memory_mb": ("memory", "use less"),
        "processes": ("processes and threads", "start fewer"),
        "disk_mb": ("disk space", "keep fewer or smaller files"),
        "build_s": ("build time", "make the build quicker"),
    }[key]
    return (
        f"it went over the sandbox's limit on {what} ({key} = {getattr(limits, key):g}): {fix}, "
        f"or ask the organiser to raise {key}"
    )


def last_breach(log: str) -> str | None:
    """The warden ends a bot's log with the limit that it went over."""
    return next(reversed(re.findall(r"\[(it went over the sandbox's limit .*)\]", log)), None)


class Meter:
    """Measures a sandbox against its limits. What its disks hold at the start does not count."""

    def __init__(self, limits: Sandbox, proc: int, disks: Sequence[int]) -> None:
        """`proc` and `disks` are open folders."""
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
                if pid != "1":  # bubblewrap's own
                    threads += int(fields[17])
                    if fields[0] == b"Z":  # its other threads may live on, with all its memory
                        pid = f"{pid}/task/{self._last_thread(pid)}"
                        fields = self._stat(pid)
                    resident[pid] = int(fields[21]) * self._page_bytes
        return Usage(ticks / self._ticks_per_s, list(resident), self._breach(threads, resident))

    def _breach(self, threads: int, resident: dict[str, int]) -> str | None:
        limits, most = self._limits, self._limits.memory_mb * MB
        if threads > limits.processes:
            return over(limits, "processes")
        # The first sum is cheap, but counts a page for each process that shares it.
        if sum(resident.values()) > most and sum(map(self._own_share, resident.items())) > most:
            return over(limits, "memory_mb")
        written = self._stored() - self._stored_at_start
        return over(limits, "disk_mb") if written > limits.disk_mb * MB else None

    def _stored(self) -> int:
        return sum(
            (disk.f_blocks - disk.f_bfree) * disk.f_frsize
            + (disk.f_files - disk.f_ffree) * FILE_BYTES
            for disk in map(os.statvfs, self._disks)
        )

    def _own_share(self, process: tuple[str, int]) -> int:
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
