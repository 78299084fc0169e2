"""Says what was wrong with a reply, and what to change."""

from http import HTTPStatus

from arena.bots.http.response import EVIDENCE_BYTES, Response
from arena.protocol.messages import FaultKind
from arena.protocol.replies import BadReply, Choice, parse_reply
from arena.text import printable, shorten

_ADVICE = {
    401: "the bot's token and the one that the referee was given must match",
    403: "check the bot's token, and that its host lets anyone in",
    404: "check the URL's path, which is used exactly as given",
    405: "the bot must accept POST at this URL",
    429: "lift the rate limit, or advertise less concurrency",
    500: "the bot probably raised an error, so look in its log",
    501: "the bot must accept POST at this URL",
    **dict.fromkeys((502, 503, 504), "the bot's host could not reach it: is it asleep or down?"),
}


class BotFault(Exception):
    """A bot's mistake. Nothing else is ever held against a bot."""

    def __init__(self, kind: FaultKind, detail: str, received: bytes = b"") -> None:
        super().__init__(detail)
        self.kind, self.detail, self.received = kind, detail, received[:EVIDENCE_BYTES]


def choice_in(reply: Response) -> Choice:
    """The move or plan that a whole reply holds. Raises `BotFault` if it holds none."""
    if reply.status != 200:
        raise BotFault("http_status", explain_status(reply), reply.body)
    if reply.headers:
        if coding := reply.compression:
            detail = f"the body is compressed ({_shown(coding, 20)}): turn compression off"
            raise BotFault("bad_reply", detail, reply.body)
        if reply.is_too_long:
            raise BotFault("bad_reply", "the body is over 64 KiB: send only the move", reply.body)
    try:
        return parse_reply(reply.body)
    except BadReply as error:
        raise BotFault("bad_reply", str(error), reply.body) from None


def explain_status(reply: Response) -> str:
    try:
        status = f"status {reply.status} {HTTPStatus(reply.status).phrase}"
    except ValueError:
        status = f"status {reply.status}"
    if 300 <= reply.status < 400 and (location := reply.header(b"location")):
        return f"{status}, redirected to {_shown(location, 200)}: use that URL"
    return f"{status}: {_ADVICE.get(reply.status, 'answer with status 200')}"


def timed_out(deadline_s: float, took_s: float | None) -> BotFault:
    allowed = f"{deadline_s * 1000:.0f} ms (move_ms plus the bank)"
    if took_s is None:
        return BotFault(
            "timeout",
            f"no whole reply came within {allowed}: answer sooner, and send a Content-Length",
        )
    return BotFault(
        "timeout", f"the reply took {took_s * 1000:.0f} ms, and had {allowed}: answer sooner"
    )


def _shown(header: bytes, limit: int) -> str:
    return printable(shorten(header.decode(errors="replace"), limit))
