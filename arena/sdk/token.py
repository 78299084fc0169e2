"""Turns away requests that lack the bot's token."""

import hmac
import os
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.wrappers import Response

_REFUSAL = Response(
    'This bot needs its token, in the header "Authorization: Bearer TOKEN".\n',
    status=401,
    headers={"WWW-Authenticate": "Bearer"},
)


def guarded(app: WSGIApplication, token: str | None = None) -> WSGIApplication:
    """`app` behind a check of `token`, which defaults to $BOT_TOKEN. If empty, there is none."""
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
