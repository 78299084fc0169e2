"""An HTTP response, and the failures to get a whole one."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime

from msgspec import Struct

from arena.bots.interface import NoReply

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
