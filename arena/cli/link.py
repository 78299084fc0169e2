"""A team's private link, as `arena connect` and `arena submit` take it."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

import httpx

from arena.errors import ArenaError

_VARIABLE = "ARENA_LINK"
_LINK = re.compile(r"(https?://[^\s?#]+)/team/(\w+)/?([?#]\S*)?", re.ASCII | re.IGNORECASE)


class PrivateLink(NamedTuple):
    site: str  # its URL, with no final slash
    secret: str


def read_link(argument: str) -> PrivateLink:
    """No message repeats the link, which is the team's password."""
    if argument == "-" and not (argument := os.environ.get(_VARIABLE, "")):
        raise ArenaError(f"{_VARIABLE} is not set. Set it to your team's private link.")
    found = _LINK.fullmatch(argument.strip())
    with suppress(httpx.InvalidURL, UnicodeError):
        if found and (url := httpx.URL(found[1])).host and (url.port or 0) < 1 << 16:
            return PrivateLink(found[1], found[2])
    raise ArenaError(
        "that is no private link. Copy the whole link from your team's page: it looks like "
        "https://HOST/team/0123abcd..."
    )
