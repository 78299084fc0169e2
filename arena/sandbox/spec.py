"""What a warden is told, and whether this machine has a sandbox to give."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from arena.bots.entrant import Sandbox
from arena.system.errors import ArenaError
from arena.system.text import log_lines

WARDEN = "arena.sandbox.monitor"
PACKAGES = ".packages"  # in a bot's folder, the Python packages that it needs
# The warden's exit codes, besides 0 and the keeper's CANNOT_START.
FAILED, BREACHED, NO_SANDBOX = 1, 125, 126
_HOW_TO_GET_ONE = (
    "It needs Linux 5.14, bubblewrap 0.8 and libseccomp 2.5, or later ones (sudo apt install "
    "bubblewrap libseccomp2), and user namespaces. "
    "On Ubuntu 24.04 and GitHub's runners, allow those with: sudo sysctl "
    "kernel.apparmor_restrict_unprivileged_userns=0. On macOS or Windows, or if a container "
    "forbids them, use a Linux virtual machine."
)


class Orders(Struct, frozen=True, kw_only=True):
    limits: Sandbox
    commands: list[list[str]]  # run in turn, until one fails
    folder: str  # a copy of the bot's
    work: str  # a private folder, for the door and for the verdict
    log: str
    bubblewrap: str
    shown: dict[str, str]
    environment: dict[str, str]
    filters: tuple[bytes, ...]  # for seccomp
    result: str | None = None  # makes this a build, and is where its folder is copied to
    allow_networks: tuple[str, ...] = ()  # what a build may reach besides public addresses

    def line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


def orders_for(
    limits: Sandbox,
    commands: list[list[str]],
    folder: Path,
    work: Path,
    log: Path,
    variables: dict[str, str],
) -> Orders:
    from arena.sandbox.runtimes import ARENA_INSIDE, runtimes  # the warden does without
    from arena.sandbox.system_calls import compiled_filters

    if sys.platform != "linux":
        raise no_sandbox("this is not Linux")
    if (bubblewrap := shutil.which("bwrap")) is None:
        raise no_sandbox("bubblewrap is not installed")
    try:
        filters = compiled_filters()
    except OSError as error:
        raise no_sandbox(str(error)) from None
    # At home, a project with this file is installed in editable mode, which finds its src.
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
    return Orders(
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


def verdict(work: Path) -> str:
    """Why the warden ended with BREACHED."""
    return (work / "verdict").read_text(encoding="utf-8")


def no_sandbox(why: str) -> ArenaError:
    return ArenaError(
        f"there is no sandbox on this machine ({why}), and no bot that should have one is run "
        f"without it. {_HOW_TO_GET_ONE}"
    )


@cache
def require_sandbox() -> None:
    """Tries the sandbox, and says how to get one if it fails."""
    from arena.system.child_process import PACKAGE_ROOT

    with tempfile.TemporaryDirectory(prefix="arena-") as name:
        folder, log = Path(name, "bot"), Path(name, "log")
        folder.mkdir()
        folder.chmod(0o755)
        log.touch()
        orders = orders_for(Sandbox(), [["true"]], folder, Path(name), log, {})
        command = [sys.executable, "-m", WARDEN]
        with subprocess.Popen(command, cwd=PACKAGE_ROOT, stdin=subprocess.PIPE) as warden:
            assert warden.stdin is not None
            warden.stdin.write(orders.line())
            warden.stdin.flush()
            if warden.wait():
                said = [line for line in log_lines(log.read_bytes()) if not line.startswith("[")]
                raise no_sandbox(said[-1] if said else "bubblewrap does not start")
