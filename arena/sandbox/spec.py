"""Specifies what to run in a sandbox and within which limits, and checks that sandboxes work.

The sandbox monitor (`monitor.py`) is the process that runs a specification.
"""

import os
import re
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from arena.system.errors import ArenaError
from arena.system.text import log_lines

SANDBOX_MONITOR = "arena.sandbox.monitor"
BREACH_FILE = "breach"  # a file in `SandboxSpec.work` that names the exceeded limit
MB = 1 << 20
PACKAGES = ".packages"  # the subfolder of a bot's folder that holds its Python packages
# The sandbox monitor's exit codes, besides 0 and `monitoring.CANNOT_START`. BREACHED means that the
# command exceeded a limit.
FAILED, BREACHED, NO_SANDBOX = 1, 125, 126
_HOW_TO_GET_ONE = (
    "It needs Linux 5.14, bubblewrap 0.8 and libseccomp 2.5, or later ones (sudo apt install "
    "bubblewrap libseccomp2), and user namespaces. "
    "On Ubuntu 24.04 and GitHub's runners, allow those with: sudo sysctl "
    "kernel.apparmor_restrict_unprivileged_userns=0. On macOS or Windows, or if a container "
    "forbids them, use a Linux virtual machine."
)


class Sandbox(Struct, frozen=True):
    """The limits of a bot in the sandbox, as a tournament file's [sandbox] table sets them."""

    memory_mb: int = 512
    processes: int = 256  # threads count too
    disk_mb: int = 512
    build_s: float = 300
    build_network: bool = False


class SandboxSpec(Struct, frozen=True, kw_only=True):
    """Everything that the sandbox monitor needs in order to run a bot or its build."""

    limits: Sandbox
    commands: list[list[str]]  # run in order, until one fails
    folder: str  # a copy of the bot's folder
    work: str  # a private folder, for `BREACH_FILE` and the files of `socket_broker.py`
    log: str
    bubblewrap: str  # the program's path
    shown: dict[str, str]  # read-only mounts: each path in the sandbox, with its real path
    environment: dict[str, str]
    filters: tuple[bytes, ...]  # for seccomp
    result: str | None = None  # if set, this is a build, and its folder is copied here afterwards
    allow_networks: tuple[str, ...] = ()  # what a build may reach besides public addresses

    def line(self) -> bytes:
        """Return this specification as the line of JSON that the monitor reads."""
        return msgspec.json.encode(self) + b"\n"


def spec_for(
    limits: Sandbox,
    commands: list[list[str]],
    folder: Path,
    work: Path,
    log: Path,
    variables: dict[str, str],
) -> SandboxSpec:
    """Return the specification for running `commands` in `folder`, with extra `variables`.

    Raise `ArenaError` if this machine lacks what the sandbox needs.
    """
    # Imported late, as the sandbox monitor does not need these.
    from arena.sandbox.runtimes import ARENA_INSIDE, runtimes
    from arena.sandbox.system_calls import compiled_filters

    if sys.platform != "linux":
        raise no_sandbox("this is not Linux")
    if (bubblewrap := shutil.which("bwrap")) is None:
        raise no_sandbox("bubblewrap is not installed")
    try:
        filters = compiled_filters()
    except OSError as error:
        raise no_sandbox(str(error)) from None
    # On its author's machine, a project with a pyproject.toml is installed in editable mode, which
    # puts its src folder on the import path. Do the same here.
    own_code = ["/bot/src"] if os.path.lexists(folder / "pyproject.toml") else []
    environment = {
        "PATH": f"{runtimes().search_path}:/bot/{PACKAGES}/bin:/bot/node_modules/.bin",
        "HOME": "/tmp",
        "TMPDIR": "/tmp",
        "USER": "nobody",
        "LANG": "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "PYTHONPATH": ":".join([f"/bot/{PACKAGES}", ARENA_INSIDE, *own_code]),
        "npm_config_update_notifier": "false",
        # On a large machine, a thread or a compiler for each core would break the limits.
        **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "CARGO_BUILD_JOBS"), "1"),
        "GOMAXPROCS": "2",
        # Java sizes its heap by the machine's memory.
        "JAVA_TOOL_OPTIONS": f"-XX:MaxRAM={limits.memory_mb}m -XX:MaxRAMPercentage=60",
    }
    return SandboxSpec(
        limits=limits,
        commands=commands,
        folder=str(folder),
        work=str(work),
        log=str(log.absolute()),
        bubblewrap=os.path.realpath(bubblewrap),
        shown=runtimes().shown,
        environment=environment | variables,
        filters=filters,
    )


def over(limits: Sandbox, key: str) -> str:
    """Return the message for exceeding the limit `key`: what happened, a colon, and the remedy."""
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
    """Return the last message about an exceeded limit in a bot's log, if there is one."""
    return next(reversed(re.findall(r"\[(it went over the sandbox's limit .*)\]", log)), None)


def read_breach(work: Path) -> str:
    """Return the reason why the sandbox monitor exited with `BREACHED`."""
    return (work / BREACH_FILE).read_text(encoding="utf-8")


def no_sandbox(why: str) -> ArenaError:
    """Return the error for a machine that has no working sandbox, with how to get one."""
    return ArenaError(
        f"there is no sandbox on this machine ({why}), and no bot that should have one is run "
        f"without it. {_HOW_TO_GET_ONE}"
    )


@cache
def require_sandbox() -> None:
    """Run a trivial command in the sandbox, and raise `ArenaError` if that fails."""
    # Imported late, as it loads trio, which the sandbox monitor does not need.
    from arena.system.child_process import BlockingChild

    with tempfile.TemporaryDirectory(prefix="arena-") as name:
        folder, log = Path(name, "bot"), Path(name, "log")
        folder.mkdir()
        folder.chmod(0o755)
        log.touch()
        spec = spec_for(Sandbox(), [["true"]], folder, Path(name), log, {})
        with BlockingChild(SANDBOX_MONITOR).process as monitor:
            assert monitor.stdin is not None
            monitor.stdin.write(spec.line())
            monitor.stdin.flush()
            if monitor.wait():
                said = [line for line in log_lines(log.read_bytes()) if not line.startswith("[")]
                raise no_sandbox(said[-1] if said else "bubblewrap does not start")
