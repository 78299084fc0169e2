"""Serves a bot over HTTP: as a Flask app that checks its token, and on a waitress server.

This module also imports a bot's Python file, and finds the version that the file would serve. A
*hello* is what a bot answers to GET: its version, its concurrency and so on.
"""

import hmac
import inspect
import logging
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import cast
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import msgspec
from flask import Flask, Response, request

from arena.protocol.messages import GameOver, Hello
from arena.sdk.bot import Bot, View, encode, reply_to
from arena.system.errors import ArenaError
from arena.system.network import listen, url_of, wsgi_server
from arena.system.text import printable, shorten

# This is larger than any real request: a variant with 1,000 piles can list some 35 MB of legal
# moves.
MAX_REQUEST_BYTES = 64 << 20
# Where `app.extensions` keeps the hello of an app made here.
HELLO_KEY = "arena.hello"

_log = logging.getLogger("arena.sdk")
_decoder: msgspec.json.Decoder[View | GameOver] = msgspec.json.Decoder(View | GameOver)

_REFUSAL = Response(
    'This bot needs its token, in the header "Authorization: Bearer TOKEN".\n',
    status=401,
    headers={"WWW-Authenticate": "Bearer"},
)
_DEFAULT_PORT = 8000
_FEWEST_THREADS, _MOST_THREADS = 4, 256


class _AnyMessage(msgspec.Struct):
    type: str


def make_app(
    bot: Bot,
    *,
    version: str | None = None,
    concurrency: int = 1,
    on_game_over: Callable[[GameOver], object] | None = None,
    token: str | None = None,
    requests_per_minute: int | None = None,
) -> Flask:
    """Return a Flask app that plays `bot` at the path "/".

    `version` is recorded with the results. Up to `concurrency` threads may be in `bot` at once.
    `on_game_over` gets the message that closes each game. `token` defaults to $BOT_TOKEN.
    `requests_per_minute` asks the referee to keep under your host's rate limit.
    """
    if not callable(bot):
        raise TypeError(f"bot must be a function that takes the view, not {bot!r}")
    counts = {"concurrency": concurrency}
    if requests_per_minute is not None:
        counts["requests_per_minute"] = requests_per_minute
    for name, count in counts.items():
        if type(count) is not int or count < 1:
            raise ValueError(f"{name} must be a whole number from 1 up, not {count!r}")
    if not isinstance(version, str | None):
        raise TypeError(f"version must be text, not {version!r}")
    hello = Hello(version=version, game_over=on_game_over is not None, **counts)
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.extensions[HELLO_KEY] = hello
    app.add_url_rule("/", "hello", lambda: _json(encode(hello)))
    app.add_url_rule(
        "/", "message", lambda: _answer(request.get_data(), bot, on_game_over), methods=["POST"]
    )
    app.wsgi_app = guarded(app.wsgi_app, token)  # type: ignore[method-assign, assignment]
    return app


def _answer(body: bytes, bot: Bot, on_game_over: Callable[[GameOver], object] | None) -> Response:
    try:
        message = _read(body)
    except (ValueError, RecursionError) as error:
        return _text(400, f"This is no message of the arena's protocol: {error}")
    try:
        if isinstance(message, View):
            return _json(reply_to(message, bot))
        if message is not None and on_game_over is not None:
            on_game_over(message)
    except (Exception, SystemExit) as error:
        assert message is not None
        where = f"step {message.step}" if isinstance(message, View) else "the end"
        _log.exception("The bot failed at %s of game %s:", where, printable(message.game))
        return _text(500, f"{type(error).__name__}: {error}")
    return _json(b"{}")


def _read(body: bytes) -> View | GameOver | None:
    """Return the message, or None if a later version of the protocol added its type."""
    try:
        return _decoder.decode(body)
    except msgspec.ValidationError:
        if msgspec.json.decode(body, type=_AnyMessage).type in ("move", "game_over"):
            raise
        return None


def _json(body: bytes) -> Response:
    return Response(body, content_type="application/json")


def _text(status: int, text: str) -> Response:
    return Response(printable(shorten(text, 300)) + "\n", status, mimetype="text/plain")


def guarded(app: WSGIApplication, token: str | None = None) -> WSGIApplication:
    """Return `app` behind a check of `token`, which defaults to $BOT_TOKEN.

    If the token is empty, every request is allowed.
    """
    token = os.environ.get("BOT_TOKEN", "") if token is None else token
    # HTTP drops the spaces around a header, so a token pasted with a line end could never match.
    expected = token.strip().encode(errors="surrogateescape")
    if not expected:
        return app

    def check(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        scheme, _, given = environ.get("HTTP_AUTHORIZATION", "").encode("latin-1").partition(b" ")
        allowed = scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), expected)
        return (app if allowed else _REFUSAL)(environ, start_response)

    return check


def serve(bot: Bot | WSGIApplication, *, host: str = "127.0.0.1", port: int | None = None) -> None:
    """Serve a bot function, an app from `make_app` or any other WSGI app, until interrupted.

    `port` defaults to $PORT, or else 8000. Port 0 picks a free one.
    """
    app, concurrency = _as_app(bot)
    with listen(host, _port_from_environment() if port is None else port) as listener:
        threads = min(max(concurrency, _FEWEST_THREADS), _MOST_THREADS)
        server = wsgi_server(app, listener, threads=threads)
        url = url_of(listener, host)
        print(f"Serving the bot at {url} (Ctrl+C stops it)", file=sys.stderr, flush=True)
        server.run()


def _as_app(bot: Bot | WSGIApplication) -> tuple[WSGIApplication, int]:
    """Return an app for `bot` that checks the token, and how many requests it may get at once."""
    if accepts(bot, arguments=1):
        bot = make_app(cast(Bot, bot))
    if isinstance(bot, Flask) and HELLO_KEY in bot.extensions:
        return bot, bot.extensions[HELLO_KEY].concurrency
    if accepts(bot, arguments=2):
        return guarded(cast(WSGIApplication, bot)), 16
    raise ArenaError(
        f"cannot serve {printable(getattr(bot, '__name__', type(bot).__name__))}: "
        "give a function that takes the view as its one argument, or a WSGI app"
    )


def accepts(function: object, *, arguments: int) -> bool:
    """Return whether `function` can be called with this many positional arguments."""
    if not callable(function):
        return False
    try:
        inspect.signature(function).bind(*range(arguments))
    except (TypeError, ValueError):
        return False
    return True


def _port_from_environment() -> int:
    text = os.environ.get("PORT", "").strip()
    try:
        return int(text or _DEFAULT_PORT)
    except ValueError:
        raise ArenaError(f'PORT must be a port number, not "{printable(text)}"') from None


def import_file(file: Path) -> ModuleType:
    """Import a Python file as a module named after the file.

    If a module has that name already, "_bot" is added to the name.
    """
    name = f"{file.stem}_bot" if file.stem in sys.modules else file.stem
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def version_of(module: ModuleType) -> str | None:
    """Return the version of a bot's module, or None if it has none.

    If the module has an `app` from `make_app`, that app's version counts. Otherwise the module's
    `VERSION` does.
    """
    hello = getattr(getattr(module, "app", None), "extensions", {}).get(HELLO_KEY)
    version = hello.version if hello else getattr(module, "VERSION", None)
    return shorten(printable(version), 200) if isinstance(version, str) else None
