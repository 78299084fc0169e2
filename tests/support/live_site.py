"""The live site, through a test client or as a real server."""

import re
import subprocess
import sys
from contextlib import contextmanager

from arena.web.app import create_app

ARENA = [sys.executable, "-m", "arena"]


@contextmanager
def serving(cup):
    command = [*ARENA, "serve", cup.path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stderr.readline())[0]
        finally:
            server.terminate()


def visitor(cup, interval_s=0):
    return create_app(cup.path, interval_s=interval_s).test_client()


def board(client):
    return client.get("/leaderboard.json").json
