"""Checks single values, such as names, URLs, tokens and commands, wherever they come from.

Each `check_` function returns the value tidied, or raises an `ArenaError` that says what to change.
"""

import ipaddress
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from arena.config.model import MAX_NAME_LENGTH
from arena.rules import PRESETS, Rules
from arena.system.errors import ArenaError, did_you_mean, quoted, within
from arena.system.text import name_key

MAX_URL_LENGTH = 4096
MAX_TOKEN_LENGTH = 4096
MAX_JOIN_CODE_LENGTH = 200
BACKSLASH_HINT = "In double quotes a backslash starts an escape: write / or use 'single quotes'."

# Copying from a web page or a chat leaves these around a value.
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + _INVISIBLE
_HOST_NAME = re.compile(rb"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?")
_EXAMPLE = "as in https://otters.example/bot or http://192.168.1.20:8000"

# The remaining constants are for commands. \" is a plain quote to POSIX shells and to Windows
# alike. Every other backslash stands for itself.
_PIECE = re.compile(r"""'([^']*+)'|"((?:\\"|[^"])*+)"|((?:\\"|[^\s'"])++)""")
_WORD = re.compile(rf"((?:{_PIECE.pattern})+)\s*")
_OPERATOR = re.compile(r"&&|\|\||\||^\d?>>?|^<|[;&]$|^&|`|\$\(")
_CONTROL = re.compile(r"[\x00-\x1f]")
_JAVA_TOOLS, _CLASS_PATH_OPTIONS = ("java", "javac"), ("-cp", "-classpath", "--class-path")
# Either system's separator, but not the colon of a drive such as C:\.
_CLASS_PATH_ENTRY = re.compile(r"(?:[A-Za-z]:(?=\\))?[^:;]+")
_WINDOWS_PATH = re.compile(r"([\w. -]+)(?:\\[\w. *-]+)+")


def trim(text: str) -> str:
    """Return `text` without the spaces and invisible characters around it."""
    return text.strip(_PADDING)


def check_name(name: str) -> str:
    """Check a name. Markup is allowed, because whatever shows a name escapes it."""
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
    """Check a bot's URL. An error never shows the URL, which may hold a secret."""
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
    """Check that a token can be sent in an HTTP header."""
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
    """Check a path, and return it with forward slashes and with ~ expanded."""
    if re.search(r"[\x00-\x1f]", text):
        raise ArenaError(f"{quoted(text)} holds a control character. {BACKSLASH_HINT}")
    return os.path.expanduser(text.strip().replace("\\", "/"))  # noqa: PTH111 (never raises)


def check_variable(text: str) -> str:
    """Check the name of an environment variable."""
    if not re.fullmatch(r"[A-Za-z_]\w{0,127}", text.strip(), re.ASCII):
        raise ArenaError("give the name of an environment variable, such as OTTERS_TOKEN, no $.")
    return text.strip()


def check_encoding(name: str) -> str:
    from chardet.registry import lookup_encoding  # slow to import

    if not (name.isprintable() and (encoding := lookup_encoding(name.strip()))):
        raise ArenaError(f'{quoted(name)} is unknown. Name one like "windows-1250" or "mac-roman".')
    return encoding


def choose(word: str, choices: Collection[str]) -> str:
    """Return the one of `choices` that `word` spells, whatever its case and separators."""
    spelt = re.sub(r"[\s_\u2010-\u2015-]+", "-", name_key(word))
    if spelt not in choices:
        raise ArenaError(f"{quoted(word)} is unknown. {did_you_mean(spelt[:80], choices)}")
    return spelt


def preset_named(name: str) -> Rules:
    """Return the preset that `name` spells, whatever its case."""
    with within("variant"):
        return PRESETS[choose(name, PRESETS)]


def split_command(text: str) -> tuple[str, ...]:
    """Split a command line into words, in the same way on every system.

    Quotes group words. Nothing is expanded, and no shell runs the command. shlex will not do,
    because it drops the backslashes of a Windows path, and hides whether an operator was quoted.
    """
    text = text.strip()
    if _CONTROL.search(_PIECE.sub(lambda piece: piece[3] or "", text)) or "\b" in text:
        raise ArenaError(
            f"the command holds a tab, a line break or a control character. {BACKSLASH_HINT}"
        )
    words, position = [], 0
    while word := _WORD.match(text, position):
        words.append(_unquote(word[1]))
        position = word.end()
    if position < len(text):
        raise ArenaError(
            f"the command has a {text[position]} that is never closed. "
            "Close it, or put the word in the other kind of quotes."
        )
    return _check_words(words)


def _unquote(word: str) -> str:
    pieces = _PIECE.findall(word)
    bare = "".join(piece[2] or "_" for piece in pieces)
    if operator := _OPERATOR.search(bare):
        raise ArenaError(
            f'the command holds "{operator[0]}", which needs a shell, and none is used. '
            "Put the steps in a script and run that, or write: sh -c '...'"
        )
    return "".join(
        single + (double + plain).replace('\\"', '"') for single, double, plain in pieces
    )


def _check_words(words: list[str]) -> tuple[str, ...]:
    if not words or not words[0].strip():
        raise ArenaError('the command is empty. Give one such as "node bot.js".')
    if any("\0" in word for word in words):
        raise ArenaError("the command holds a NUL character. Remove it.")
    if setting := re.match(r"[A-Za-z_]\w{0,79}=", words[0]):
        raise ArenaError(
            f"the command starts with {setting[0]}..., which needs a shell, and none is used. "
            f"PORT is set already; for other variables write: env {setting[0]}... PROGRAM"
        )
    return tuple(words)


def read_command(value: object) -> tuple[str, ...]:
    """Return the words of a `command` key, which holds a line or a list of words."""
    if isinstance(value, str):
        return split_command(value)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return _check_words(value)
    raise ArenaError(
        'command must be text or a list of texts, as in "node bot.js" or ["node", "bot.js"].'
    )


def for_this_system(words: Sequence[str], folder: Path) -> tuple[str, ...]:
    """Return a command of a bot.toml with its paths as this system writes them.

    A bot.toml is written on a contestant's system, and run on the organiser's system too.
    """
    is_java = Path(words[0]).stem in _JAVA_TOOLS
    adapted = []
    for before, word in zip([None, *words], words, strict=False):
        if is_java and before in _CLASS_PATH_OPTIONS:
            word = os.pathsep.join(_CLASS_PATH_ENTRY.findall(word)).replace("\\", os.sep)
        elif (path := _WINDOWS_PATH.fullmatch(word)) and (
            # An argument such as a pattern may have backslashes too, and must keep them.
            before is None or os.path.exists(folder / path[1])  # noqa: PTH110 (never raises)
        ):
            word = word.replace("\\", os.sep)
        adapted.append(word)
    return tuple(adapted)
