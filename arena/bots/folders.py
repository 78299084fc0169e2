"""Fingerprints and copies folders that a contestant wrote. No link is ever followed."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from arena.sandbox.usage import FILE_BYTES

# The first may hold a credential, and neither is part of the content.
_LEFT_OUT = (".git", "__pycache__")
_DEEPEST = 100

# An entry's type with its exec bit, and the hash of a file or the target of a link.
Content: TypeAlias = tuple[int, str]


_Filter: TypeAlias = Callable[[Path], bool]


def _nothing(_: Path) -> bool:
    return False


class TooLarge(Exception):
    pass


class Listed(NamedTuple):
    """One entry of a folder."""

    content: Content
    changed_at: float


def _entries(
    folder: Path, place: Path = Path(), leave_out: _Filter = _nothing
) -> Iterator[tuple[Path, os.stat_result]]:
    """Yield folders, files and links. A socket or a device would be a way out, so none is."""
    if len(place.parts) > _DEEPEST:
        raise OSError(f"its folders are over {_DEEPEST} deep")
    for path in sorted((folder / place).iterdir()):
        with suppress(FileNotFoundError):  # a running bot has just deleted it
            kind = stat.S_IFMT((facts := path.lstat()).st_mode)
            is_plain = kind in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK)
            if is_plain and path.name not in _LEFT_OUT and not leave_out(path):
                yield place / path.name, facts
                if kind == stat.S_IFDIR:
                    yield from _entries(folder, place / path.name, leave_out)


def listing(folder: Path, leave_out: _Filter = _nothing) -> dict[str, Listed]:
    """Return everything in a folder, by its path within it."""
    entries = {}
    for place, facts in _entries(folder, leave_out=leave_out):
        with suppress(FileNotFoundError):
            content = ""
            if stat.S_ISLNK(facts.st_mode):
                content = str((folder / place).readlink())
            elif stat.S_ISREG(facts.st_mode):
                with (folder / place).open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            kind = stat.S_IFMT(facts.st_mode) | facts.st_mode & stat.S_IXUSR
            entries[str(place)] = Listed((kind, content), facts.st_mtime)
    return entries


def digest_of(contents: Mapping[str, Content]) -> str:
    digest = hashlib.sha256()
    for place, (kind, content) in contents.items():
        digest.update(ascii((place, kind, content)).encode())
    return digest.hexdigest()


def fingerprint(folder: Path) -> str:
    """Return a hash of the names, bytes and exec bits of everything in a folder."""
    return digest_of({place: each.content for place, each in listing(folder).items()})


def copy_folder(source: Path, target: Path, most_bytes: int) -> None:
    """Anyone may read the copy, as the sandbox's user must. Its parent keeps others out."""
    target.mkdir()
    target.chmod(0o755)
    for place, facts in _entries(source):
        most_bytes -= FILE_BYTES + facts.st_size * stat.S_ISREG(facts.st_mode)
        if most_bytes < 0:
            raise TooLarge
        if stat.S_ISDIR(facts.st_mode):
            (target / place).mkdir()
        else:
            shutil.copyfile(source / place, target / place, follow_symlinks=False)
        if not stat.S_ISLNK(facts.st_mode):
            (target / place).chmod(0o755 if facts.st_mode & stat.S_IXUSR else 0o644)
            os.utime(target / place, ns=(facts.st_atime_ns, facts.st_mtime_ns))  # for make
