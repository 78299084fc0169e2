"""The site's files in a folder that may hold other people's files too."""

import hashlib
from contextlib import suppress
from pathlib import Path

from arena.files import explaining_write_errors, write_atomically
from arena.leaderboard.site.addresses import PAGE_FOLDERS

_HEAD_BYTES = 512


class SiteFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._digests: dict[str, bytes] = {}

    def put(self, address: str, content: bytes) -> None:
        """Writes a file, unless it is already so."""
        digest, path = hashlib.sha256(content).digest(), self._path / address
        if address in self._digests:
            unchanged = self._digests[address] == digest
        else:
            unchanged = _start_of(path, len(content) + 1) == content
        if not unchanged:
            write_atomically(path, content)
        self._digests[address] = digest

    def remove_stale_pages(self) -> None:
        """Removes the pages of earlier runs that were not put again.

        Each page names its own address in its head, so not even a copy of one is taken for ours.
        """
        for folder in PAGE_FOLDERS:
            for path in list((self._path / folder).glob("*.html")):
                address = f"{folder}/{path.name}"
                mark = f'content="skipbo-arena {address}"'.encode(errors="replace")
                if address not in self._digests and mark in _start_of(path, _HEAD_BYTES):
                    with explaining_write_errors(path):
                        path.unlink(missing_ok=True)


def _start_of(path: Path, size: int) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(size)
    return b""
