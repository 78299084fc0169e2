"""Looks on this machine for the reason that a bot's command does not start, or is not reached."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from arena.text import printable, shorten

_SHELLS = ("sh", "bash", "dash", "zsh")


def explain_command(command: Sequence[str], cwd: Path, search_path: str | None) -> str | None:
    """Every slip that keeps the command from running, then the fixes. None if none shows."""
    try:
        slips = list(_slips(command, cwd, search_path))
    except (OSError, ValueError):
        return None
    if not slips:
        return None
    problems, fixes = zip(*slips, strict=True)
    return printable(f"{', and '.join(problems)}: {', and '.join(fixes)}")


def _slips(command: Sequence[str], cwd: Path, search_path: str | None) -> Iterator[tuple[str, str]]:
    program, *arguments = command
    file, name, is_bare = cwd / program, shorten(program, 200), Path(program).name == program
    if not cwd.is_dir():
        yield f"its folder {cwd} does not exist", "correct cwd"
    elif is_bare and shutil.which(program, path=search_path):
        if program in _SHELLS and arguments and _first_line(cwd / arguments[0]).endswith(b"\r\n"):
            yield _windows_line_ends(arguments[0])
    elif not file.is_file():
        if is_bare:
            yield f"{name} is not installed, or not on the PATH", "install it, or correct its name"
        else:
            yield f"there is no file {name} in {cwd}", "build it first, or correct its path"
    elif sys.platform == "win32":
        if file.suffix.lower() not in (".exe", ".bat", ".cmd"):
            yield f"Windows cannot run {name} by itself", "put its interpreter's name before it"
    else:
        if is_bare:
            yield f"{name} is sought on the PATH, not in its folder", f"write ./{name}"
        if not os.access(file, os.X_OK):
            yield f"{name} is not executable", f"run chmod +x {shlex.quote(name)}"
        yield from _script_slips(name, _first_line(file), cwd, search_path)


def _script_slips(
    name: str, line: bytes, cwd: Path, search_path: str | None
) -> Iterator[tuple[str, str]]:
    if b"\0" in line or not line:
        return  # no script
    if line.endswith(b"\r\n"):
        yield _windows_line_ends(name)
    if not line.startswith(b"#!"):
        yield (
            f"the first bytes of {name} are not #!",
            "start it with a line such as #!/bin/sh, saved without a byte order mark",
        )
    elif words := [os.fsdecode(word) for word in line[2:].split() if not word.startswith(b"-")]:
        if Path(words[0]).name == "env" and words[1:] and "=" not in words[1]:
            interpreter, is_there = words[1], bool(shutil.which(words[1], path=search_path))
        else:
            interpreter, is_there = words[0], (cwd / words[0]).exists()
        if not is_there:
            yield f"{name} needs {interpreter}, which is missing", "install it, or mend the #! line"


def _windows_line_ends(name: str) -> tuple[str, str]:
    return f"{name} has Windows line ends (CRLF)", "save it with LF line ends"


def _first_line(file: Path) -> bytes:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as content:
                return content.readline(512)
    return b""


def listens_elsewhere(pid: int, port: int) -> list[str]:
    """The addresses on which the process's descendants listen, if none of them is the right one."""
    import psutil  # slow to import, and most bots are up before this is asked

    # Where the system refuses to tell, psutil may raise any of these. This is only a hint.
    found, unknown = set(), (psutil.Error, OSError, RuntimeError)
    with suppress(*unknown):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(*unknown):
                sockets = process.net_connections("tcp")
                found |= {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
    addresses = sorted(f"[{ip}]:{at}" if ":" in ip else f"{ip}:{at}" for ip, at in found)
    return [] if {f"127.0.0.1:{port}", f"0.0.0.0:{port}"} & set(addresses) else addresses
