"""Bots served by the SDK, in processes of their own."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import msgspec

from arena.rules import PRESETS, Game
from tests.support.views import view_of

FIRST_VIEW = view_of(Game(PRESETS["classic"], b"served"))
FIRST_REQUEST = msgspec.to_builtins(FIRST_VIEW)


@contextmanager
def served(*arguments, cwd=None, **variables):
    """Runs Python with `arguments` on a free port. Yields a client, and the process."""
    env = os.environ | {"PORT": "0", "BOT_TOKEN": ""} | variables
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=cwd, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            url = re.search(r"http://\S+", line)
            assert url, line + process.stderr.read()
            with httpx.Client(base_url=url[0], trust_env=False, verify=False, timeout=60) as client:
                yield client, process
        finally:
            process.kill()
