"""Opens a server's port, or says why it cannot."""

import errno
import socket

from arena.errors import ArenaError
from arena.text import printable


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise ArenaError(f"the port must be from 0 to 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            raise ArenaError(
                f"port {port} is taken: stop the program that has it, or choose another port"
            ) from None
        cause = getattr(error, "strerror", None) or error
        raise ArenaError(printable(f"cannot listen on {host}, port {port}: {cause}")) from None


def url_of(listener: socket.socket, host: str) -> str:
    address = f"[{host}]" if ":" in host else host
    return f"http://{address}:{listener.getsockname()[1]}/"
