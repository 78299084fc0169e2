"""A bot in the benchmark's own process, which records when the arena first contacts it."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class NotingBot(BaseHTTPRequestHandler):
    """A bot that notes when each of its versions was first pinged, and first asked for a move."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    version = 0
    pinged: dict[int, float] = {}  # noqa: RUF012
    asked: dict[int, float] = {}  # noqa: RUF012

    def handle(self) -> None:
        with suppress(ConnectionError):  # a benchmark may stop its server in the middle of a game
            super().handle()

    def do_GET(self) -> None:
        self.pinged.setdefault(self.version, time.monotonic())
        self._send({"version": str(self.version)})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not request["game"].startswith("practice-"):
            self.asked.setdefault(self.version, time.monotonic())
        self._send({"move": 0})

    def _send(self, reply: object) -> None:
        body = json.dumps(reply).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def noting_bot() -> Iterator[str]:
    """Serve a `NotingBot` that has noted nothing yet, and yield its URL."""
    NotingBot.version, NotingBot.pinged, NotingBot.asked = 0, {}, {}
    with ThreadingHTTPServer(("127.0.0.1", 0), NotingBot) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
