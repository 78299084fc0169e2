"""A command that sends a recorded request again."""

import json
import re
import shlex

from arena.text import printable

_VARIABLE = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def resend_command(request: bytes, url: str | None, token_variable: str | None = None) -> str:
    """One line for a POSIX shell. A launched bot has no `url`, and is sought at $PORT.

    The token is named by its variable, so that the line is safe to pass on.
    """
    body = json.dumps(json.loads(request), separators=(",", ":"))  # ASCII, with no control codes
    words = ["curl -sS -i --globoff -H 'Content-Type: application/json'"]
    if token_variable is not None:
        variable = token_variable if _VARIABLE.fullmatch(token_variable) else "BOT_TOKEN"
        words.append(f'-H "Authorization: Bearer ${variable}"')
    target = '"http://127.0.0.1:${PORT:-8000}/"' if url is None else shlex.quote(printable(url))
    return " ".join([*words, "--data-binary", shlex.quote(body), target])
