"""Serves a bot on waitress."""

# MERGED:
# A bot's Python file, as `FILE.py:FUNCTION` names it.

import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import cast
from wsgiref.types import WSGIApplication

from flask import Flask

from arena.sdk.app import HELLO_KEY, guarded, make_app
from arena.sdk.bot import Bot
from arena.system.errors import ArenaError
from arena.system.network import listen, url_of, wsgi_server
from arena.system.text import printable, shorten

_DEFAULT_PORT = 8000
_FEWEST_THREADS, _MOST_THREADS = 4, 256


def serve(bot: Bot | WSGIApplication, *, host: str = "127.0.0.1", port: int | None = None) -> None:
    """Serves a bot function, an app from `make_app` or any other WSGI app, until interrupted.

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
    """An app that checks the token, and the concurrency that it is known to advertise."""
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
    """Imports it under its own name, unless a library has that."""
    name = f"{file.stem}_bot" if file.stem in sys.modules else file.stem
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def version_of(module: ModuleType) -> str | None:
    """From where an SDK bot or a starter keeps what its hello says."""
    hello = getattr(getattr(module, "app", None), "extensions", {}).get(HELLO_KEY)
    version = hello.version if hello else getattr(module, "VERSION", None)
    return shorten(printable(version), 200) if isinstance(version, str) else None
