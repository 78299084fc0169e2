"""Starts a bot's command, under a keeper."""

import json
import os
import re
import socket
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import trio

from arena.bots import keeper
from arena.bots.diagnosis import explain_command
from arena.bots.entrant import Entrant, Launched, Sample
from arena.child_process import PACKAGE_ROOT
from arena.parent_process import apart
from arena.text import log_lines

_PLACEHOLDER = re.compile(r"\$(?:(PORT|PYTHON)\b|\{(PORT|PYTHON)\})")
_TAIL_LINES = 15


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
    entrant: Launched | Sample, port: int, log: Path, secrets: Collection[str]
) -> trio.Process:
    """Returns the keeper's process, which lasts as long as the bot. Stop it with `end`."""
    command, cwd = _command(entrant, port)
    with suppress(OSError):
        log.parent.mkdir(parents=True, exist_ok=True)
    process = await trio.lowlevel.open_process(
        [sys.executable, "-m", keeper.__name__],
        cwd=PACKAGE_ROOT,
        env=environment_for(entrant, port, secrets),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        **apart(),
    )
    assert process.stdin is not None
    orders = json.dumps({"command": command, "cwd": str(cwd), "log": str(Path.cwd() / log)})
    with trio.CancelScope(shield=True), suppress(trio.BrokenResourceError):
        await process.stdin.send_all(orders.encode() + b"\n")
    return process


def _command(entrant: Launched | Sample, port: int) -> tuple[list[str], Path]:
    words: tuple[str, ...]
    if isinstance(entrant, Sample):
        words, cwd = ("$PYTHON", "-m", "arena", "bot", entrant.sample), PACKAGE_ROOT
    else:
        words, cwd = entrant.command, Path.cwd() / entrant.cwd
    values = {"PORT": str(port), "PYTHON": sys.executable}
    return [_PLACEHOLDER.sub(lambda match: values[match[1] or match[2]], w) for w in words], cwd


def why_not_starting(entrant: Launched | Sample, port: int) -> str | None:
    return explain_command(*_command(entrant, port), environment_for(entrant, port, ())["PATH"])


def log_tail(log: Path) -> str:
    """The last lines since the command was last started."""
    try:
        output = log.read_bytes()[-8192:].rpartition(keeper.STARTED)[2]
    except OSError:
        output = b""
    return "\n".join(log_lines(output)[-_TAIL_LINES:])
