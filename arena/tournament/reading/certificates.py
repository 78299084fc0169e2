"""A club's own certificate authority."""

import re
import ssl
from pathlib import Path

from arena.errors import ArenaError
from arena.tournament.reading.decoding import read_bytes
from arena.tournament.reading.refusals import within

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")


def read_certificates(path: Path) -> str:
    """The file's certificates as PEM. A private key beside them must not travel to workers."""
    with within(f"ca_file: {path}"):
        blocks = _CERTIFICATE.findall(read_bytes(path))
        pem = "".join(block.decode().replace("\r\n", "\n") + "\n" for block in blocks)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        except (ssl.SSLError, ValueError):
            raise ArenaError(
                "the file holds no valid certificate. "
                "Give the authority's certificate as PEM, which starts -----BEGIN CERTIFICATE-----"
            ) from None
        return pem
