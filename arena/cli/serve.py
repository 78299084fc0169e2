"""`arena serve`: the live site."""

import logging
from pathlib import Path

import click
from waitress.server import create_server

from arena.cli import say
from arena.listening import listen, url_of
from arena.tournament.loading import load_tournament, warnings_of
from arena.web.app import MAX_REQUEST_BYTES, create_app
from arena.web.teams.join import announce

_THREADS = 16
_CONNECTIONS = 500  # Windows can watch only 512
_IDLE_S = 20  # a browser holds several connections, and a full room must not use them all up


@click.command("serve")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets others connect.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
def command(file: Path, host: str, port: int) -> None:
    """Serve the live site of the tournament FILE.

    It plays nothing. Start `arena run FILE` beside it, and the pages follow the games.
    """
    app = create_app(file)
    for warning in warnings_of(load_tournament(file, need_secrets=False)):
        say(warning)
    # More requests than threads is an ordinary load here, and no cause for a warning each time.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with listen(host, port) as listener:
        server = create_server(
            app,
            sockets=[listener],
            threads=_THREADS,
            connection_limit=_CONNECTIONS,
            channel_timeout=_IDLE_S,
            cleanup_interval=5,
            asyncore_use_poll=True,
            max_request_header_size=MAX_REQUEST_BYTES,
            # Above the app's own limit, which has an error page. The default is a gigabyte.
            max_request_body_size=16 * MAX_REQUEST_BYTES,
        )
        site, joining = url_of(listener, host), announce(file, host, listener.getsockname()[1])
        say("\n".join([f"Serving the site at {site} (Ctrl+C stops it)", *joining]))
        server.run()
