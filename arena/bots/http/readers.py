"""Parses received bytes into an HTTP response, with no I/O.

httptools reads the ordinary response quickly. Anything else goes to h11, which is httpx's own
parser, so that whatever httpx accepts is accepted here.
"""

import time

import h11
import httptools

from arena.bots.http.response import MAX_BYTES, Response, broke_off, too_many_headers
from arena.bots.interface import EVIDENCE_BYTES, NoReply
from arena.system.text import printable, shorten

_TLS_ALERT = b"\x15\x03"
# Leaves room for a whole body sent in chunks of one byte.
_MAX_WIRE_BYTES = 8 * MAX_BYTES


class _Unusual(Exception):
    """Raised in a callback of httptools, to abandon a response that needs the full parser."""


class QuickReader:
    """A fast parser for one connection's responses, as long as each is a small, plain 200.

    The `on_` methods are httptools' callbacks.
    """

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._body = b""
        self._begun = self._ended = False
        # The last response's head and body size. A response that repeats both needs no parsing.
        self._last_shape: tuple[bytes, int] | None = None
        self.keep_alive = False
        self.gave_up = False

    def feed(self, data: bytes) -> bytes | None:
        """Parse more bytes, and return the body once it is complete.

        If this sets `gave_up`, the caller must feed all the response's bytes to a `Reader`.
        """
        head, blank_line, rest = data.partition(b"\r\n\r\n")
        if blank_line and (shape := (head, len(rest))) == self._last_shape:
            return rest
        is_start, self._begun, self._last_shape = not self._begun, True, None
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.gave_up = True
            return None
        if not self._ended:
            self.gave_up = self._parser.get_status_code() not in (0, 200)
            return None
        body, self._body, self._begun, self._ended = self._body, b"", False, False
        if is_start and blank_line and rest == body:  # it came in one piece, and not in chunks
            self._last_shape = shape
        return body

    def on_message_begin(self) -> None:
        if self._ended:
            raise _Unusual

    def on_header(self, name: bytes, value: bytes) -> None:
        if (size := len(name)) == 16:
            if name.lower() == b"content-encoding":
                raise _Unusual
        elif size == 14 and len(value) > 4:  # a Content-Length that may be over the limit
            raise _Unusual

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        if self._parser.get_status_code() != 200:
            raise _Unusual
        self._ended = True
        self.keep_alive = self._parser.should_keep_alive()


class Reader:
    """The full parser for one response of any kind. It raises `NoReply` for a malformed one."""

    def __init__(self) -> None:
        self._parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_BYTES)
        self._parser.send(h11.Request(method="POST", target="/", headers=[("Host", "bot")]))
        self._parser.send(h11.EndOfMessage())
        self._start, self._size, self._closed = b"", 0, False
        self._head: Response | None = None
        self._body = bytearray()
        self.cpu_s = 0.0
        self.keep_alive = False

    @property
    def status(self) -> int | None:
        return self._head.status if self._head else None

    @property
    def refused(self) -> Response | None:
        """The response so far, if its status or headers already rule it out as a valid reply."""
        return self._response() if self._head and self._head.is_refused else None

    def feed(self, data: bytes) -> Response | None:
        """Parse more bytes, and return the response once it is complete or too long.

        Empty `data` means that the connection has closed.
        """
        self._closed = not data
        self._size += len(data)
        if not self._start:
            data = data.lstrip(b"\r\n")  # some servers end the previous body with a line end
        self._start += data[: EVIDENCE_BYTES - len(self._start)]
        if self._start.startswith(_TLS_ALERT):
            raise self._not_http("the server speaks TLS, so use https://")
        if not b"HTTP/".startswith(self._start[:5]):
            raise self._not_http('it must start with a status line, such as "HTTP/1.1 200 OK"')
        if data or self._closed:
            self._parser.receive_data(data)
        started = time.thread_time()
        try:
            response = self._read_events()
        except h11.RemoteProtocolError as error:
            if refused := self.refused:
                return refused
            if self._closed:
                raise broke_off(self._start) from None
            if self._head is None and self._size > MAX_BYTES:
                raise too_many_headers(self._start) from None
            raise self._not_http(printable(shorten(str(error), 100))) from None
        finally:
            self.cpu_s += time.thread_time() - started
        if response is None and self._size > _MAX_WIRE_BYTES:
            raise NoReply("bad_reply", "the reply is far over 64 KiB", self._start)
        return response

    def broken(self) -> Response:
        """Return the partial response of a broken connection if its status or headers rule it out.

        Otherwise raise `NoReply`.
        """
        if refused := self.refused:
            return refused
        raise broke_off(self._start)

    def _read_events(self) -> Response | None:
        while (event := self._parser.next_event()) is not h11.NEED_DATA:
            if isinstance(event, h11.Response | h11.InformationalResponse):
                if self._size - len(self._parser.trailing_data[0]) > MAX_BYTES:
                    raise too_many_headers(self._start)
                if isinstance(event, h11.Response):
                    self._head = Response(event.status_code, b"", list(event.headers))
            elif isinstance(event, h11.Data):
                self._body += event.data
                if len(self._body) > MAX_BYTES:
                    return self._response()
            elif isinstance(event, h11.EndOfMessage):
                # Bytes left over would pass for the answer to the next request.
                clean = self._parser.trailing_data == (b"", False)
                self.keep_alive = clean and self._parser.their_state is h11.DONE
                return self._response()
            else:
                raise broke_off(self._start)
        return None

    def _response(self) -> Response:
        assert self._head is not None
        return Response(self._head.status, bytes(self._body), self._head.headers)

    def _not_http(self, problem: str) -> NoReply:
        return NoReply("bad_reply", f"the reply is not HTTP: {problem}", self._start)
