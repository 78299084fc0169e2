"""The live site, through a test client or as a real server."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager

from werkzeug.serving import make_server

from arena.web.app import create_app
from arena.web.reviews import REVIEWS_KEY

ARENA = [sys.executable, "-m", "arena"]


@contextmanager
def serving(cup):
    command = [*ARENA, "serve", cup.path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", server.stderr.readline())[0]
        finally:
            server.terminate()


@contextmanager
def serving_in_process(cup):
    """This serves the live site from a thread, for tests of the pages and not of `arena serve`."""
    app = create_app(cup.path, interval_s=0)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()
        server.server_close()
        app.extensions[REVIEWS_KEY].background.close()


def visitor(cup, interval_s=0):
    return create_app(cup.path, interval_s=interval_s).test_client()


def board(client):
    return client.get("/leaderboard.json").json
