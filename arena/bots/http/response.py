"""Defines a bot's HTTP response, and the messages that explain a bad or incomplete one."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

from msgspec import Struct

from arena.bots.interface import NoReply
from arena.system.text import printable, shorten

MAX_BYTES = 64 << 10  # the limit on the headers, and separately on the body
# A status other than 200 is a fault whatever the body, so its body gets only a moment to arrive.
ERROR_BODY_WAIT_S = 0.1

# These statuses mean that the bot's own code read the request and could not handle it.
REQUEST_STATUSES = (400, 422, 500)
# A proxy or tunnel answers with these statuses for a bot that it cannot reach. Those from 520 up
# are Cloudflare's.
GATEWAY_STATUSES = (502, 503, 504, *range(520, 531))
# These statuses are temporary, so a later attempt may succeed.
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


class Response(Struct, gc=False):
    """An HTTP response from a bot."""

    status: int
    body: bytes  # cut off a little past MAX_BYTES, and never decompressed
    headers: Sequence[tuple[bytes, bytes]] = ()  # empty if the fast parser read the response

    def header(self, name: bytes) -> bytes:
        """Return the values of the header with this lower-case name, joined by commas."""
        return b", ".join(value for key, value in self.headers if key.lower() == name)

    @property
    def compression(self) -> bytes:
        """The body's content coding, or nothing if it is not compressed."""
        coding = self.header(b"content-encoding").strip().lower()
        return b"" if coding in (b"identity", b"utf-8", b"utf8") else coding

    @property
    def retry_after_s(self) -> float | None:
        """The wait that the Retry-After header asks for, or None if there is no valid one."""
        value = self.header(b"retry-after").decode("latin-1").strip()
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
            return float(value)
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(value).timestamp() - time.time()
        return None

    @property
    def is_refused(self) -> bool:
        """Whether the headers alone make the response a fault."""
        return self.status != 200 or bool(self.compression) or self.is_too_long

    @property
    def is_too_long(self) -> bool:
        declared = self.header(b"content-length")
        return len(self.body) > MAX_BYTES or (declared.isdigit() and int(declared[:30]) > MAX_BYTES)


class Misconfigured(NoReply):
    """A failure that waiting cannot cure, such as a TLS error or a forbidden address."""


def too_many_headers(received: bytes = b"") -> NoReply:
    """Return the fault for headers that exceed `MAX_BYTES`."""
    return NoReply("bad_reply", "the headers are over 64 KiB: send fewer", received)


def broke_off(received: bytes = b"") -> NoReply:
    """Return the fault for a connection that closed after sending only `received`."""
    detail = (
        "the connection closed before the reply was whole: check that Content-Length counts "
        "the body's bytes, and that the bot did not crash"
        if received
        else "the connection closed with no reply: look in the bot's log for a crash"
    )
    return NoReply("unreachable", detail, received)


def explain_status(response: Response) -> str:
    """Describe a status other than 200, and say what the bot's author can do about it."""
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
    """Return a header's value as printable text of at most `limit` characters."""
    return printable(shorten(header.decode(errors="replace"), limit))
