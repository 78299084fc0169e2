"""Single values, such as names, URLs and tokens, checked the same way wherever they come from."""

import ipaddress
import os
import re
from collections.abc import Collection

from arena.config.model import MAX_NAME_LENGTH
from arena.errors import ArenaError, did_you_mean, quoted, within
from arena.rules import PRESETS, Rules
from arena.text import name_key

MAX_URL_LENGTH = 4096
MAX_TOKEN_LENGTH = 4096
MAX_JOIN_CODE_LENGTH = 200
BACKSLASH_HINT = "In double quotes a backslash starts an escape: write / or use 'single quotes'."

# Copying from a web page or a chat leaves these around a value.
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + _INVISIBLE
_HOST_NAME = re.compile(rb"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?")
_EXAMPLE = "as in https://otters.example/bot or http://192.168.1.20:8000"


def trim(text: str) -> str:
    return text.strip(_PADDING)


def check_name(name: str) -> str:
    """`name` without the spaces around it. Markup is allowed: whatever shows a name escapes it."""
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
        valid = bool(parsed.host) and (b":" in host or bool(_HOST_NAME.fullmatch(host)))
    except (httpx.InvalidURL, ValueError):
        valid, port = False, None
    if not valid or host in (b"http", b"https"):  # the scheme was pasted twice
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


def check_join_code(code: str) -> str:
    code = trim(code)
    if not 0 < len(code) <= MAX_JOIN_CODE_LENGTH or not code.isprintable():
        raise ArenaError(
            f"teams must be able to type it: use 1 to {MAX_JOIN_CODE_LENGTH} visible characters."
        )
    return code


def check_network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text.strip(), strict=False))
    except ValueError:
        raise ArenaError(
            f"{quoted(text)} is no network. "
            'Write it like "192.168.1.0/24", or "127.0.0.1" for one address.'
        ) from None


def check_path(text: str) -> str:
    """A path that means the same on every system."""
    if re.search(r"[\x00-\x1f]", text):
        raise ArenaError(f"{quoted(text)} holds a control character. {BACKSLASH_HINT}")
    return os.path.expanduser(text.strip().replace("\\", "/"))  # noqa: PTH111 (never raises)


def check_variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,127}", text.strip(), re.ASCII):
        raise ArenaError("give the name of an environment variable, such as OTTERS_TOKEN, no $.")
    return text.strip()


def check_encoding(name: str) -> str:
    from chardet.registry import lookup_encoding  # slow to import

    if not (name.isprintable() and (encoding := lookup_encoding(name.strip()))):
        raise ArenaError(f'{quoted(name)} is unknown. Name one like "windows-1250" or "mac-roman".')
    return encoding


def choose(word: str, choices: Collection[str]) -> str:
    """The choice that `word` spells, whatever its case and separators."""
    spelt = re.sub(r"[\s_\u2010-\u2015-]+", "-", name_key(word))
    if spelt not in choices:
        raise ArenaError(f"{quoted(word)} is unknown. {did_you_mean(spelt[:80], choices)}")
    return spelt


def preset_named(name: str) -> Rules:
    """The preset that `name` spells, whatever its case."""
    with within("variant"):
        return PRESETS[choose(name, PRESETS)]
