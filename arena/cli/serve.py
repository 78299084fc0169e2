"""`arena serve`: the live site."""

import logging
import re
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Any

import click
from waitress.server import create_server

from arena.cli import say
from arena.config.season_file import read_teams_round
from arena.listening import listen, url_of
from arena.tournament.loading import load_file, warnings_of
from arena.web.app import MAX_REQUEST_BYTES, create_app
from arena.web.handover import HandoverChannel
from arena.web.large_bodies import with_large_bodies
from arena.web.teams.join import announce
from arena.web.teams.upload_panel import upload_warning
from arena.web.teams.uploads import MAX_BODY_BYTES, large_body_gate

_THREADS = 16
_CONNECTIONS = 500  # Windows can watch only 512
_IDLE_S = 20  # a browser holds several connections, and a full room must not use them all up


def _check_public_url(_context: click.Context, _option: object, url: str | None) -> str | None:
    if url is not None and not re.fullmatch(r"https?://[\w.:\[\]-]{1,200}/?", url):
        raise click.BadParameter("give http:// or https:// and a host, with no path.")
    return url and f"{url.rstrip('/')}/"


@click.command("serve")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets others connect.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
@click.option(
    "--trusted-proxy",
    type=ip_address,
    metavar="ADDRESS",
    help="Believe X-Forwarded-For and X-Forwarded-Proto from the reverse proxy at this address.",
)
@click.option(
    "--public-url",
    callback=_check_public_url,
    metavar="URL",
    help="The site's address as teams type it, such as https://arena.example.org.",
)
def command(
    file: Path,
    host: str,
    port: int,
    trusted_proxy: IPv4Address | IPv6Address | None,
    public_url: str | None,
) -> None:
    """Serve the live site of the tournament or season FILE.

    It plays nothing. Start `arena run FILE` beside it, and the pages follow the games.
    """
    app = create_app(file, public_url=public_url)
    for warning in filter(
        None, [*warnings_of(load_file(file)), upload_warning(read_teams_round(file))]
    ):
        say(warning)
    # More requests than threads is an ordinary load here, and no cause for a warning each time.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    proxy: dict[str, Any] = {}
    if trusted_proxy is not None:
        headers = {"x-forwarded-for", "x-forwarded-proto"}
        proxy = {"trusted_proxy": str(trusted_proxy), "trusted_proxy_headers": headers}
    with listen(host, port) as listener:
        server: Any = create_server(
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
            **proxy,
        )
        server.channel_class = with_large_bodies(
            HandoverChannel, large_body_gate(app), 2 * MAX_BODY_BYTES
        )
        site = url_of(listener, host)
        joining = announce(file, host, listener.getsockname()[1], public_url)
        say("\n".join([f"Serving the site at {site} (Ctrl+C stops it)", *joining]))
        server.run()
