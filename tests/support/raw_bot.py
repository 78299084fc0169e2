"""A bot on a bare socket, so that a test decides every byte that it sends."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass

FIRST_MOVE = b'{"move": 0}'


def http(body=FIRST_MOVE, status="200 OK", headers=b""):
    if not isinstance(body, bytes):
        body = json.dumps(body).encode()
    head = b"HTTP/1.1 %b\r\n%bContent-Length: %d\r\n\r\n" % (status.encode(), headers, len(body))
    return head + body


class HangUp(Exception):
    """Raised by a handler to close the connection."""


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    socket: socket.socket
    number: int  # on its connection

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def is_scored(self):
        if self.method != "POST":
            return False
        return self.json["type"] == "move" and not self.json["game"].startswith("practice-")

    def send_and_close(self, data):
        self.socket.sendall(data)
        raise HangUp

    def hang(self):
        """Until the referee gives up."""
        while self.socket.recv(4096):
            pass
        raise HangUp


class RawBot:
    """`on_move` answers scored requests, and `on_other` the rest, with the bytes to send."""

    def __init__(self, on_move=None, *, hello=None, on_other=None, host="127.0.0.1", tls=None):
        self.on_move = on_move or (lambda _: http())
        self.on_other = on_other or (
            lambda request: http(hello or {}) if request.method == "GET" else http()
        )
        self.requests = []
        self.peak = {"connections": 0, "requests": 0}
        self._now, self._lock, self._tls = dict(self.peak), threading.Lock(), tls
        self._sockets = set()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._listener = socket.create_server((host, 0), family=family)
        self.port = self._listener.getsockname()[1]
        address = f"[{host}]" if ":" in host else host
        self.url = f"{'https' if tls else 'http'}://{address}:{self.port}/"
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def moves(self):
        return [request.json for request in self.requests if request.is_scored]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in [self._listener, *self._sockets]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        with suppress(OSError, HangUp):
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self._sockets.add(connection)
            with self._counting("connections"), connection.makefile("rb") as stream:
                number = 0
                while line := stream.readline():
                    request = _read_request(line, stream, connection, number := number + 1)
                    self.requests.append(request)
                    with self._counting("requests"):
                        reply = (self.on_move if request.is_scored else self.on_other)(request)
                    connection.sendall(reply)
        self._sockets.discard(connection)
        connection.close()

    @contextmanager
    def _counting(self, what):
        with self._lock:
            self._now[what] += 1
            self.peak[what] = max(self.peak[what], self._now[what])
        try:
            yield
        finally:
            with self._lock:
                self._now[what] -= 1


def _read_request(line, stream, connection, number):
    if not line.rstrip().endswith(b"HTTP/1.1"):
        connection.sendall(http(b"", "400 Bad Request"))
        raise HangUp
    method, target, _ = line.decode().split()
    headers = {}
    while header := stream.readline().decode().strip():
        name, _, value = header.partition(":")
        headers[name.lower()] = value.strip()
    length = int(headers.get("content-length", 0))
    if len(body := stream.read(length)) < length:
        raise HangUp
    return Request(method, target, headers, body, connection, number)


@contextmanager
def refusing_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}/"
