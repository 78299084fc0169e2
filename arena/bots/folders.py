"""Fingerprints and copies folders that a contestant wrote. No link is ever followed."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from arena.bots.entrant import Launched
from arena.bots.sandbox.usage import FILE_BYTES

# The first may hold a credential, and neither is part of the content.
_LEFT_OUT = (".git", "__pycache__")
_DEEPEST = 100


class TooLarge(Exception):
    pass


def _entries(folder: Path, place: Path = Path()) -> Iterator[tuple[Path, os.stat_result]]:
    """Folders, files and links. A socket or a device would be a way out, so those are skipped."""
    if len(place.parts) > _DEEPEST:
        raise OSError(f"its folders are over {_DEEPEST} deep")
    for path in sorted((folder / place).iterdir()):
        kind = stat.S_IFMT((facts := path.lstat()).st_mode)
        if path.name not in _LEFT_OUT and kind in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
            yield place / path.name, facts
            if kind == stat.S_IFDIR:
                yield from _entries(folder, place / path.name)


def fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for place, facts in _entries(folder):
        content = ""
        if stat.S_ISLNK(facts.st_mode):
            content = str((folder / place).readlink())
        elif stat.S_ISREG(facts.st_mode):
            with (folder / place).open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        kind = stat.S_IFMT(facts.st_mode) | facts.st_mode & stat.S_IXUSR
        digest.update(ascii((str(place), kind, content)).encode())
    return digest.hexdigest()


def content_version(bot: Launched) -> str | None:
    """None if its hello is to say, or its folder cannot be read."""
    with suppress(OSError):
        if bot.version_is_content:
            content = fingerprint(Path(bot.cwd)), bot.command, bot.build
            return hashlib.sha256(ascii(content).encode()).hexdigest()[:12]
    return None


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
