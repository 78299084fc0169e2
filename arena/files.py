"""Writing files so that a reader never sees half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from arena.errors import ArenaError

PARTIAL_SUFFIX = ".arena-partial"


class FileInUse(ArenaError):
    """Windows lets no file be replaced while another program has it open."""


@contextmanager
def explaining_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ArenaError(
            f"cannot write {path}: {error.strerror or error}. "
            "Check the folder's permissions and free space, then run the command again."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    with explaining_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
            try:
                partial.replace(path)
            except PermissionError as error:
                raise FileInUse(
                    f"cannot replace {path}: {error.strerror or error}. If it is open in another "
                    "program, such as Excel, close it. Then run the command again."
                ) from error
        finally:
            with suppress(OSError):
                partial.unlink()


def write_atomically(path: Path, content: str | bytes, *, durable: bool = False) -> None:
    """`durable` also guards against a power cut, at the price of waiting for the disk."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
        if durable:
            file.flush()
            os.fsync(file.fileno())
