"""Starts a bot's command under a monitor: a keeper, or in the sandbox a warden."""

import json
import os
import re
import socket
import subprocess
import sys
import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from arena.bots import liveness, process_monitor
from arena.bots.diagnosis import explain_command, explain_log
from arena.bots.entrant import Entrant, Launched, Sample
from arena.sandbox.runtimes import runtimes
from arena.sandbox.spec import WARDEN, Orders, orders_for
from arena.system.child_process import PACKAGE_ROOT, end, start_process
from arena.system.text import log_lines

_PLACEHOLDER = re.compile(r"\$(?:(PORT|PYTHON)\b|\{(PORT|PYTHON)\})")
_TAIL_LINES, _DIAGNOSED_LINES = 15, 100
MONITOR_KEEPS_FAILING = (
    "the arena's own process that runs it keeps failing: have the organiser find out what ends "
    "that process"
)


class Monitor:
    """A running keeper or warden, as its parent sees it. It lasts as long as its command."""

    def __init__(self, process: trio.Process, status_file: Path, *, is_keeper: bool) -> None:
        self.process, self.status_file, self._is_keeper = process, status_file, is_keeper
        self._ending, self._has_ended = trio.Lock(), False

    @property
    def has_failed(self) -> bool:
        """Whether it was killed or has crashed, and so has not seen its command to the end."""
        code = self.process.returncode
        return code is not None and (code < 0 or not liveness.has_concluded(self.status_file))

    async def tell(self, line: bytes) -> None:
        assert self.process.stdin is not None
        with (
            trio.CancelScope(shield=True),
            suppress(trio.BrokenResourceError, trio.ClosedResourceError),
        ):
            await self.process.stdin.send_all(line)

    async def wait(self) -> int:
        """Return its exit code. If this is cancelled, it ends the command."""
        try:
            return await self.process.wait()
        finally:
            await self.end()

    async def end(self) -> None:
        """End the command and all that it has started, even if the monitor has failed."""
        with trio.CancelScope(shield=True):
            async with self._ending:
                if self._has_ended:
                    return
                await end(self.process)
                await self.process.wait()
                if self._is_keeper and self.has_failed:  # a sandbox dies with its warden
                    group = liveness.process_group_of(self.status_file)
                    await trio.to_thread.run_sync(
                        process_monitor.end_tree, self.status_file.name, group
                    )
                self._has_ended = True


def free_port(taken: Collection[int]) -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            if (port := int(probe.getsockname()[1])) not in taken:
                return port


def environment_for(entrant: Entrant, port: int, secrets: Collection[str]) -> dict[str, str]:
    """Ours, less every variable that holds a secret which is not this bot's own."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "BOT_TOKEN" and (name == entrant.token_env or not _tells(value, secrets))
    }
    # With the arena's own environment last, `python` and `arena` are found even if not activated.
    path = [environment.get("PATH", os.defpath), str(Path(sys.executable).parent)]
    environment |= {"PORT": str(port), "PYTHONUNBUFFERED": "1", "PATH": os.pathsep.join(path)}
    return environment | ({"BOT_TOKEN": entrant.token} if entrant.token else {})


def _tells(value: str, secrets: Collection[str]) -> bool:
    # A short secret may be part of anything, such as PATH, by chance.
    return any(each == value.strip() or (len(each) >= 12 and each in value) for each in secrets)


async def launch(
    entrant: Launched | Sample, work: Path, port: int, log: Path, secrets: Collection[str]
) -> Monitor:
    """Start a bot outside the sandbox. `work` is a private folder that outlasts it."""
    environment = environment_for(entrant, port, secrets)
    return await start_keeper(*_command(entrant, port), work, log, environment)


async def launch_sandboxed(
    entrant: Launched, folder: Path, work: Path, port: int, log: Path
) -> Monitor:
    """Start a bot in the sandbox. It runs in `folder`, and is reached through `work`."""
    assert entrant.sandbox is not None
    variables = {"PORT": str(port)} | ({"BOT_TOKEN": entrant.token} if entrant.token else {})
    command = filled_in(entrant.command, entrant, port)
    return await start_warden(orders_for(entrant.sandbox, [command], folder, work, log, variables))


async def start_keeper(
    command: list[str], cwd: Path, work: Path, log: Path, environment: dict[str, str]
) -> Monitor:
    orders = json.dumps({"command": command, "cwd": str(cwd), "log": str(Path.cwd() / log)})
    return await _start(process_monitor.__name__, orders.encode() + b"\n", work, log, environment)


async def start_warden(orders: Orders) -> Monitor:
    return await _start(WARDEN, orders.line(), Path(orders.work), Path(orders.log), None)


async def _start(
    module: str, orders: bytes, work: Path, log: Path, environment: dict[str, str] | None
) -> Monitor:
    with suppress(OSError):
        log.parent.mkdir(parents=True, exist_ok=True)
    status_file = Path.cwd() / work / uuid.uuid4().hex
    process = await start_process(
        module, str(status_file), env=environment, stdout=subprocess.DEVNULL
    )
    monitor = Monitor(process, status_file, is_keeper=module != WARDEN)
    await monitor.tell(orders)
    return monitor


def _command(entrant: Launched | Sample, port: int) -> tuple[list[str], Path]:
    if isinstance(entrant, Sample):
        return [sys.executable, "-m", "arena", "bot", entrant.sample], PACKAGE_ROOT
    return filled_in(entrant.command, entrant, port), Path.cwd() / entrant.cwd


def filled_in(words: Sequence[str], entrant: Launched, port: int) -> list[str]:
    if entrant.sandbox is not None:  # where its folder is /bot
        own = re.compile(rf"^{re.escape(os.path.realpath(entrant.cwd))}(?=/|$)")
        words = [own.sub("/bot", word) for word in words]
    values = {"PORT": str(port), "PYTHON": sys.executable}
    return [_PLACEHOLDER.sub(lambda match: values[match[1] or match[2]], w) for w in words]


def why_not_starting(
    entrant: Launched | Sample, port: int, folder: Path | None, log: Path
) -> str | None:
    """Return why a bot's command ended or could not run, if its log or its files show that.

    `folder` is where it was built.
    """
    slips, output = _slips_in_command(entrant, port, folder), log_tail(log, _DIAGNOSED_LINES)
    if isinstance(entrant, Sample) or folder is None:
        return slips
    if slips and "Exec format error" in output:  # the slips tell a bad script from a bad program
        return slips
    return explain_log(output, folder, entrant.sandbox) or slips


def _slips_in_command(entrant: Launched | Sample, port: int, folder: Path | None) -> str | None:
    if isinstance(entrant, Launched) and entrant.sandbox is not None:
        # The diagnosis reads files outside the sandbox, so it must stay within the bot's folder.
        assert folder is not None
        command = filled_in(entrant.command, replace(entrant, sandbox=None), port)
        if not all(Path(os.path.realpath(folder / w)).is_relative_to(folder) for w in command[:2]):
            return None
        slips = explain_command(command, folder, runtimes().search_path)
        return slips and slips.replace(str(folder), "its folder")
    return explain_command(*_command(entrant, port), environment_for(entrant, port, ())["PATH"])


def log_tail(log: Path, lines: int = _TAIL_LINES) -> str:
    """Return the last lines since the command was last started."""
    try:
        output = log.read_bytes()[-8192:].rpartition(process_monitor.STARTED)[2]
    except OSError:
        output = b""
    return "\n".join(log_lines(output)[-lines:])
