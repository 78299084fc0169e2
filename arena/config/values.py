"""Names, URLs and tokens, checked the same way wherever they come from."""

import re

from arena.config.model import MAX_NAME_LENGTH
from arena.errors import ArenaError, quoted
from arena.text import name_key

MAX_URL_LENGTH = 4096
MAX_TOKEN_LENGTH = 4096

# Copying from a web page or a chat leaves these around a value.
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + _INVISIBLE
_HOST_NAME = re.compile(rb"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?")
_EXAMPLE = "as in https://otters.example/bot or http://192.168.1.20:8000"


def trim(text: str) -> str:
    return text.strip(_PADDING)


def check_name(name: str) -> str:
    """`name` without the spaces around it. Markup and escape codes are the writers' business."""
    name = trim(name)
    if len(name) > MAX_NAME_LENGTH:
        raise ArenaError(
            f"the name has {len(name):,} characters, and the limit is {MAX_NAME_LENGTH} "
            "characters. Shorten it."
        )
    if not name_key(name):
        raise ArenaError("the name is empty. Give one with a visible character.")
    if re.search(r"[\x00\ud800-\udfff]", name):
        raise ArenaError(f"the name {quoted(name)} holds bytes that are not text. Retype it.")
    return name


def check_url(url: str) -> str:
    """`url` as given, without the spaces around it. A refusal never shows it: it may hold a key."""
    url = trim(url)
    if not url.lower().startswith(("http://", "https://")):
        raise ArenaError(f"the URL must start with http:// or https://, {_EXAMPLE}")
    if len(url) > MAX_URL_LENGTH:
        raise ArenaError(f"the URL is over the limit of {MAX_URL_LENGTH:,} characters. Shorten it.")
    if " " in url or not url.isprintable():
        raise ArenaError(
            "the URL holds a space or an invisible character. Remove it, or write a space as %20."
        )
    _check_address(url)
    return url


def _check_address(url: str) -> None:
    import httpx  # slow to import, and many commands meet no URL

    try:
        parsed = httpx.URL(url)
        host, port = parsed.raw_host, parsed.port
        # httpx has checked an IPv6 address, and lets nearly anything pass as a name.
        sound = bool(parsed.host) and (b":" in host or bool(_HOST_NAME.fullmatch(host)))
    except (httpx.InvalidURL, ValueError):
        sound, port = False, None
    if not sound or host in (b"http", b"https"):  # the scheme was pasted twice
        raise ArenaError(f"the URL has no valid host and port. Write them {_EXAMPLE}")
    if port is not None and not 0 < port < 65536:
        raise ArenaError("the URL's port must be from 1 to 65535. Correct it.")


def check_token(token: str) -> str:
    """`token` without the spaces around it, if it can travel in an HTTP header."""
    token = trim(token)
    if not token:
        raise ArenaError("the token is empty. Give one, or leave it out.")
    if len(token) > MAX_TOKEN_LENGTH:
        raise ArenaError(
            f"the token is over the limit of {MAX_TOKEN_LENGTH:,} characters. Use a shorter one."
        )
    if not (token.isascii() and token.isprintable()):
        raise ArenaError(
            "the token holds a character that an HTTP header cannot carry. "
            "Use only ASCII letters, digits and punctuation, on one line."
        )
    if token.lower().startswith("bearer "):
        raise ArenaError('the referee puts "Bearer" before the token. Give the token alone.')
    return token
