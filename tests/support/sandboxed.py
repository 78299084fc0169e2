"""Small bots for the sandbox, and the arena as another user."""

import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from arena.sandbox.runtimes import runtimes
from arena.system.child_process import PACKAGE_ROOT
from tests.support.tools import require

NOBODY = 65534
BOT = """
import json, os, socket, subprocess, sys, threading, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

def on_move():
    pass

{}

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not request["game"].startswith("practice-"):
            on_move()
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\n\\r\\n{{"move": 0}}')

ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def write_bot(folder, code="", **keys):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "bot.py").write_text(BOT.format(code))
    keys = {"command": "$PYTHON bot.py"} | keys
    (folder / "bot.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items()))
    return folder


def arena_as(user, folder, *arguments, **variables):
    """Runs the arena in `folder`, as "root" or as an "ordinary" user who owns that folder."""
    command = [sys.executable, "-m", "arena", *arguments]
    if user == "root" and os.getuid() != 0:
        pytest.skip("the tests do not run as root")
    if user == "ordinary" and os.getuid() == 0:
        for path in (folder, *folder.rglob("*")):
            os.lchown(path, NOBODY, NOBODY)
        become = [require("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        command = [*_with_a_way_to(folder), *become, *command]
    variables |= {"PYTHONPATH": str(PACKAGE_ROOT), "XDG_CACHE_HOME": str(folder / "cache")}
    return subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )


def _with_a_way_to(folder):
    """Python and the test's files may lie in folders that only root can enter.

    For this one command, each of those is replaced by an open one that holds just what is needed.
    """
    words, replaced = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/"], set()
    for path in map(Path, [folder, PACKAGE_ROOT, *runtimes().shown]):
        closed = [up for up in path.parents if up.exists() and not up.stat().st_mode & stat.S_IXOTH]
        if closed:
            words += [] if closed[-1] in replaced else ["--perms", "0755", "--tmpfs", closed[-1]]
            words += ["--perms", "0755", "--dir", path.parent, "--bind", path, path]
            replaced.add(closed[-1])
    return words
