"""A served club, the processes around it, and a client that is written from the docs alone."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import websocket

from arena.bots.launch import free_port
from tests.support.club import CODE, PATIENCE_S, Club
from tests.support.live_site import ARENA


def eventually(condition):
    give_up_at = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < give_up_at
        time.sleep(0.05)
    return result


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class Running:
    """A process, and what it has printed."""

    def __init__(self, *command, cwd=None, **variables):
        env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        handle, name = tempfile.mkstemp(".log")
        self._output = Path(name)
        self.process = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            env=env | {name: str(value) for name, value in variables.items()},
            stdout=handle,
            stderr=handle,
        )
        os.close(handle)

    @property
    def said(self):
        return self._output.read_text("utf-8", "replace")

    def says(self, pattern, times=1):
        def found():
            has_ended = self.process.poll() is not None
            matches = re.findall(pattern, self.said, re.MULTILINE)
            assert len(matches) >= times or not has_ended
            return matches[times - 1 :]

        try:
            return eventually(found)[0]
        except AssertionError:
            raise AssertionError(f"not {times} of {pattern!r} in:\n{self.said}") from None

    def ends(self, code=0):
        assert self.process.wait(PATIENCE_S) == code, self.said
        return self.said

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def close(self):
        self.stop()
        with suppress(PermissionError):  # on Windows, a process that it started may linger
            self._output.unlink(missing_ok=True)


class Night(ExitStack):
    """A club with a house bot, which allows no private network."""

    def __init__(self, folder):
        super().__init__()
        top = 'bots = [{name = "House", sample = "greedy"}]'
        self.club, self.port = Club(folder, top=top, networks=()), free_port(())
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self, *command, **options):
        running = Running(*command, **options)
        self.callback(running.close)
        return running

    def serve(self, *options):
        self.server = self.start(*ARENA, "serve", self.club.file, "--port", self.port, *options)
        self.server.says("Join code")
        return self

    def edit(self, old, new):
        self.club.file.write_text(self.club.file.read_text().replace(old, new))

    def join(self, name="Otters", url=""):
        return self.url + self.club.visitor().join(name, url)

    def page(self, link):
        return httpx.get(link, trust_env=False, timeout=PATIENCE_S).text

    def connect(self, link, bot, **variables):
        client = self.start(*ARENA, "connect", link, bot, **variables)
        client.says("^Connected")
        return client

    def run(self, *options):
        return self.start(*ARENA, "run", self.club.file, *options)

    def board(self):
        file = self.club.file.parent / "leaderboards" / "cup" / "leaderboard.json"
        return json.loads(file.read_text())

    def row(self, name="Otters"):
        return next(row for row in self.board()["overall"] if row["bot"] == name)

    def dial(self, link, client="one", query=""):
        wire = Wire(f"ws://127.0.0.1:{self.port}/connect?client={client}{query}", link)
        self.callback(wire.drop)
        assert wire.receive()[0] == {"type": "welcome"}
        return wire


class Wire:
    """Speaks the wire format through another WebSocket library than the arena's."""

    def __init__(self, url, link):
        header = {"Authorization": f"Bearer {link.rpartition('/')[2]}"}
        self.socket = websocket.create_connection(
            url, PATIENCE_S, header=header, http_no_proxy=["*"]
        )

    def receive(self):
        line, _, body = self.socket.recv().partition(b"\n")
        return json.loads(line), body

    def reply(self, request, body='{"move": 0}', status=200):
        line = json.dumps({"type": "reply", "id": request["id"], "status": status})
        self.socket.send(f"{line}\n{body}")

    def next_move(self):
        """Answers hellos and practice, and returns the next request that counts."""
        while True:
            message, body = self.receive()
            if message["type"] == "request":
                if body and not json.loads(body)["game"].startswith("practice"):
                    return message
                self.reply(message)

    def drop(self):
        self.socket.shutdown()


def join_through(site, name, code=CODE, **options):
    """As a browser would. Returns the private link, as the team's page gives it."""
    with httpx.Client(timeout=PATIENCE_S, follow_redirects=True, **options) as browser:
        token = re.search(r'name="form_token" value="(\w+)"', browser.get(f"{site}/join").text)[1]
        form = {"form_token": token, "code": code, "name": name, "url": ""}
        return re.search(r"arena connect (\S+) \.", browser.post(f"{site}/join", data=form).text)[1]
