"""This module removes secrets from text, since error pages and logs often repeat headers."""

import json
import re
from collections.abc import Iterable

from arena.bots.entrant import Entrant, Hosted

# Text may have been cut in the middle of a secret, so any piece of this length is hidden too.
_PIECE = 8


def secrets_of(entrant: Entrant) -> list[str]:
    """Return a bot's token, and any login or long query value in its URL."""
    secrets = [entrant.token or ""]
    if isinstance(entrant, Hosted):
        from arena.bots.http.endpoint import Endpoint  # slow to import

        endpoint = Endpoint(url=entrant.url)
        login = endpoint.request(None).headers.get("Authorization", "").partition(" ")[2]
        values = [value for _, value in endpoint.parsed.params.multi_items()]
        secrets += [login, endpoint.parsed.password, *(v for v in values if len(v) >= _PIECE)]
    return [secret for secret in secrets if secret]


def redacted(text: str, secrets: Iterable[str]) -> str:
    """Return `text` with "[token]" in place of each secret, plain or JSON-escaped."""
    hidden = bytearray(len(text))
    for secret in secrets:
        for form in (secret, json.dumps(secret)[1:-1]):
            size = min(_PIECE, len(form))
            pieces = {form[start : start + size] for start in range(len(form) - size + 1)}
            for start in range(len(text) - size + 1):
                if text[start : start + size] in pieces:
                    hidden[start : start + size] = b"\1" * size
    for run in reversed([*re.finditer(rb"\x01+", hidden)]):
        text = f"{text[: run.start()]}[token]{text[run.end() :]}"
    return text
