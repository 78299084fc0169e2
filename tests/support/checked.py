"""Scripted bots on real sockets, and ways to check and compare them."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer

import trio

from arena.bots.entrant import Entrant, Hosted, Limits
from arena.checks.check import check_bot
from arena.checks.model import CheckSettings
from arena.rules import custom_rules

TINY = custom_rules("tiny", "short", stock=3)
PATIENT = Limits(move_ms=20_000, bank_ms=0, startup_s=60)
ILLEGAL = {"move": {"action": "discard", "card": 99, "pile": 0}}


def first_move(request):
    return {"move": 0}


def never_plays(request):
    return {"move": len(request["legal_moves"]) - 1}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.respond(self.server.hello)

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(request)
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        waking = request["game"].startswith("practice-") and not server.script_practice
        reply = first_move(request) if waking else server.script(request)
        with server.lock:
            server.busy -= 1
        self.respond(reply)

    def respond(self, reply):
        """JSON, or a status and a body, or None to hang up."""
        self.server.logins.add(self.headers["Authorization"])
        if reply is None:
            self.close_connection = True
            return
        status, body = reply if isinstance(reply, tuple) else (200, json.dumps(reply).encode())
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def scripted(script=first_move, hello=(), *, threads=True, tls=None, practice=False, **handler):
    """Serves `script`, a function of the request. `practice` lets it answer those requests too."""
    kind = ThreadingHTTPServer if threads else HTTPServer
    kind = type("Server", (kind,), {"request_queue_size": 64, "handle_error": lambda *_: None})
    with kind(("127.0.0.1", 0), type("Handler", (_Handler,), handler)) as server:
        server.script, server.hello, server.script_practice = script, dict(hello), practice
        server.lock, server.requests, server.logins = threading.Lock(), [], set()
        server.busy = server.busiest = 0
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def check(bot, **settings):
    entrant = bot if isinstance(bot, Entrant) else Hosted(name="Otters", url=bot.url)
    usual = {"variants": (TINY,), "limits": PATIENT, "games": 1, "time_limit_s": 1000}
    return trio.run(check_bot, entrant, CheckSettings(**usual | settings))


def named(report, status):
    return [step.name for step in report.steps if step.status == status]


def step_of(report, name):
    return next(step for step in report.steps if step.name == name)


def tiny_cup(folder, players=2, top=""):
    """A tournament file whose games are over in a moment."""
    bots = "".join(f'[[bots]]\nname = "b{seat}"\nsample = "greedy"\n' for seat in range(players))
    (path := folder / "cup.toml").write_text(
        f'{top}\nvariants = ["tiny"]\n[variant.tiny]\nbase = "short"\nstock = 2\ntop = 5\n'
        f"players = {players}\n[limits]\nmove_ms = 20000\n{bots}"
    )
    return path
