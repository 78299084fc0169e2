"""Turns a fault or an absence into a finding, whose fix follows the cause and not the step."""

import json
import re

from arena.bots.http.advice import REQUEST_STATUSES
from arena.bots.http.bot import BadResponse
from arena.bots.interface import BotFault, NoReply
from arena.bots.waking import Absent
from arena.checks.model import Finding
from arena.referee.record import Evidence

_RESEND = "Send the bot this request to see the fault again, and mend what its detail says."
_TIMEOUT = (
    "To avoid a timeout, give every loop and search a bound, and answer within move_ms. Send the "
    "bot this request to see where it hangs."
)
# How a bot that the SDK serves says that its function returned several things that are no plan.
_SDK_WRONG_SEQUENCE = re.compile(rb"TypeError: the bot returned (array\(|[\[(])")


def may_be_the_request(fault: BotFault) -> bool:
    """Return whether the bot may have tripped over what the request held.

    If not, the fault is one of time, of HTTP, of the host or of how the reply is packed, and a hint
    about the position would mislead.
    """
    if isinstance(fault, BadResponse):
        return fault.status in REQUEST_STATUSES and not _SDK_WRONG_SEQUENCE.match(fault.received)
    if isinstance(fault, NoReply):
        return fault.kind == "unreachable" and not fault.received  # as when it crashes
    return not (fault.received.lstrip().startswith(b"<") or _is_packed_wrongly(fault.received))


def _is_packed_wrongly(body: bytes) -> bool:
    """Return whether a reply mixes up a move and a list of moves.

    A reply that holds no choice is another matter: the bot may have found none in this position.
    """
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        return False
    match reply:
        case list() | {"move": list()} | {"moves": dict() | int() | [int() | list(), *_]}:
            return True
    return False


def fault_finding(evidence: Evidence, where: str, hint: str = "") -> Finding:
    place = f"{where}, seat {evidence.seat}, step {evidence.step}"
    return Finding(
        "fail",
        f"{evidence.kind} in {place}: {evidence.detail}",
        hint or (_TIMEOUT if evidence.kind == "timeout" else _RESEND),
        evidence.kind,
        evidence.request.decode(),
        evidence.reply.decode(errors="replace") or None,
    )


def absence_finding(absence: Absent) -> Finding:
    problem, _, advice = absence.cause.rpartition(": ")
    return Finding(
        "fail",
        problem or advice,
        problem and f"{advice[:1].upper()}{advice[1:]}.",
        request=absence.request.decode() or None,
        reply=absence.reply.decode(errors="replace") or None,
        log=absence.log or None,
    )
