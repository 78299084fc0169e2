"""An HTTP response, and the failures to get a whole one."""

# MERGED:
# What a status other than 200 means, and what to do about it.

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

from msgspec import Struct

from arena.bots.interface import NoReply
from arena.system.text import printable, shorten

MAX_BYTES = 64 << 10  # of headers, and of body
# A status other than 200 is a fault whatever the body, so its body gets only a moment to arrive.
ERROR_BODY_WAIT_S = 0.1


class Response(Struct, gc=False):
    status: int
    body: bytes  # cut off a little past MAX_BYTES, and never decompressed
    headers: Sequence[tuple[bytes, bytes]] = ()  # left out of an ordinary 200 to a move

    def header(self, name: bytes) -> bytes:
        return b", ".join(value for key, value in self.headers if key.lower() == name)

    @property
    def compression(self) -> bytes:
        coding = self.header(b"content-encoding").strip().lower()
        return b"" if coding in (b"identity", b"utf-8", b"utf8") else coding

    @property
    def retry_after_s(self) -> float | None:
        value = self.header(b"retry-after").decode("latin-1").strip()
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
            return float(value)
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(value).timestamp() - time.time()
        return None

    @property
    def is_refused(self) -> bool:
        """Whether the headers alone make it a fault."""
        return self.status != 200 or bool(self.compression) or self.is_too_long

    @property
    def is_too_long(self) -> bool:
        declared = self.header(b"content-length")
        return len(self.body) > MAX_BYTES or (declared.isdigit() and int(declared[:30]) > MAX_BYTES)


class Misconfigured(NoReply):
    """The URL does not fit the server or the address rule, so waiting will not help."""


def too_many_headers(received: bytes = b"") -> NoReply:
    return NoReply("bad_reply", "the headers are over 64 KiB: send fewer", received)


def broke_off(received: bytes = b"") -> NoReply:
    detail = (
        "the connection closed before the reply was whole: check that Content-Length counts "
        "the body's bytes, and that the bot did not crash"
        if received
        else "the connection closed with no reply: look in the bot's log for a crash"
    )
    return NoReply("unreachable", detail, received)


# The bot's own code read the request, and could not deal with it.
REQUEST_STATUSES = (400, 422, 500)
# A proxy or tunnel answers for a bot that it cannot reach. Those from 520 up are Cloudflare's.
GATEWAY_STATUSES = (502, 503, 504, *range(520, 531))
# Waiting is the cure for these.
PASSING_STATUSES = (408, 425, 429, *GATEWAY_STATUSES)

_IN_THE_WAY = "the host is in the way"
_LOGIN = f"{_IN_THE_WAY}, as with a login page. Open the bot to the public, and enter its own URL"
_LOGIN_ADDRESS = re.compile(r"log-?[io]n|sign-?in|auth|\bsso\b", re.IGNORECASE)
_REJECTED = (
    "the bot's server rejected the request, and its reply should say why. Accept each field as "
    "the protocol has it, nulls and unknown fields too"
)
_ADVICE = {
    400: _REJECTED,
    401: "the bot's token must match the one that the referee was given, and its host must not "
    "ask for a login",
    402: f"{_IN_THE_WAY}, and wants payment. Check its plan and its quota",
    403: "check the bot's token, and that its host lets anyone in",
    404: "check the URL's path, which is used exactly as given, and that any tunnel is open",
    405: "the bot must accept POST at this URL",
    407: _LOGIN,
    413: "let the bot's server take larger requests",
    415: "the bot must accept a body of type application/json",
    422: _REJECTED,
    429: "the host has a rate limit or a quota. Lift it, or state requests_per_minute in the hello",
    500: "the bot probably raised an error, so look in its log",
    501: "the bot must accept POST at this URL",
    511: _LOGIN,
    **dict.fromkeys(
        GATEWAY_STATUSES,
        f"{_IN_THE_WAY}, and could not reach the bot. See whether the bot is asleep or down, or "
        "its tunnel is closed",
    ),
}


def explain_status(response: Response) -> str:
    try:
        status = f"status {response.status} {HTTPStatus(response.status).phrase}"
    except ValueError:
        status = f"status {response.status}"
    if 300 <= response.status < 400 and (location := response.header(b"location")):
        return f"{status}, {_explain_redirect(response.status, shown(location, 200))}"
    if response.status < 300:
        return f"{status}: answer with status 200"
    unusual = "if the bot did not send that itself, its host is in the way"
    return f"{status}: {_ADVICE.get(response.status, unusual)}"


def _explain_redirect(status: int, location: str) -> str:
    page = location.partition("?")[0]  # the query may repeat the bot's URL, which is private
    # 302 and 303 turn a POST into a GET, so they are meant for a browser.
    if status in (302, 303) or _LOGIN_ADDRESS.search(page):
        return f"redirected to {page}: {_LOGIN}"
    return f"redirected to {location}: use that URL"


def shown(header: bytes, limit: int) -> str:
    return printable(shorten(header.decode(errors="replace"), limit))
