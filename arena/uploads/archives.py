"""Lists and reads the members of an untrusted zip or tar archive.

Nothing here writes a file, and the time and memory that an archive can cost are bounded.
"""

import bz2
import calendar
import errno
import gzip
import io
import lzma
import posixpath
import re
import stat
import struct
import tarfile
import time
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, Literal, NamedTuple

from arena.system.errors import ArenaError, quoted

_ZIP_MARKS, _ZIP_ENTRY_MARK = (b"PK\x03\x04", b"PK\x05\x06"), b"PK\x01\x02"
_ZIP_PASSWORD, _ZIP_UTF_8, _ZIP_UNICODE_PATH = 0x1, 0x800, 0x7075
_TAR_MARK, _TAR_MARK_AT = b"ustar", 257
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_MOST_HEADER_BYTES, _MOST_LISTING_CPU_S = 1 << 15, 5.0
_MOST_LINK_BYTES = 4096
_LATEST_TIME = 1 << 33
# Windows writes names in its language's DOS code page, and does not say which. This is Western
# Europe's code page, which has the accented letters of the American one in the same places.
ASSUMED_CODE_PAGE = "cp850"

Parts = tuple[str, ...]  # the components of a path


class Member(NamedTuple):
    """A file, a folder or a link in an archive."""

    parts: Parts
    kind: Literal["file", "folder", "link", "other"]
    size: int
    modified: float
    is_executable: bool
    open: Callable[[], IO[bytes]]
    target: Parts = ()  # where a link leads, from the top of the archive
    is_name_guessed: bool = False  # its name was not UTF-8

    @property
    def name(self) -> str:
        return "/".join(self.parts)


class TooManyMembers(Exception):
    """An archive has more members than its reader allowed."""


class TooManyBytes(Exception):
    """A tar archive is longer, once decompressed, than its reader allowed."""


def is_archive(file: IO[bytes]) -> bool:
    """Return whether the file starts like a zip, a tar or a compressed file."""
    start = _start_of(file)
    return start.startswith((*_ZIP_MARKS, *_COMPRESSIONS)) or start[_TAR_MARK_AT:] == _TAR_MARK


def _start_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(_TAR_MARK_AT + len(_TAR_MARK))
    file.seek(0)
    return start


@contextmanager
def open_archive(file: IO[bytes], most_members: int, most_bytes: int) -> Iterator[list[Member]]:
    """Yield the list of the archive's members.

    Read the members in the list's order, as a compressed tar cannot skip back.

    Damage that shows while the members are listed or read becomes an `ArenaError`.
    """
    start = _start_of(file)
    try:
        if start.startswith(_ZIP_MARKS) or not is_archive(file):
            yield _zip_members(file, most_members)
        else:
            opener = next(
                (to for mark, to in _COMPRESSIONS.items() if start.startswith(mark)), None
            )
            yield _tar_members(opener(file) if opener else file, most_members, most_bytes)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError):
        raise _damaged() from None
    except (ValueError, OverflowError, RuntimeError, IndexError, struct.error):
        raise _damaged() from None
    except OSError as error:
        # gzip and bz2 report damage with no errno. A zip's wrong offset fails as a seek.
        if error.errno in (None, errno.EINVAL):
            raise _damaged() from None
        raise


def _damaged() -> ArenaError:
    return ArenaError(
        "the file is damaged, or is no zip or tar. Zip the bot's folder anew, and upload that."
    )


def _zip_members(file: IO[bytes], most_members: int) -> list[Member]:
    # Each entry has this mark, and counting the marks is far quicker than reading the entries.
    chunks = iter(partial(file.read, 1 << 20), b"")
    if sum(chunk.count(_ZIP_ENTRY_MARK) for chunk in chunks) > most_members:
        raise TooManyMembers
    archive, members = zipfile.ZipFile(file), []
    for entry in archive.infolist():
        name, is_guessed = _decoded(_zip_name(entry))
        mode, (year, month, *rest) = entry.external_attr >> 16, entry.date_time
        member = Member(
            parts=_checked_parts(name),
            kind="folder" if name.endswith(("/", "\\")) else "file",
            size=entry.file_size,
            modified=calendar.timegm((year, min(max(month, 1), 12), *rest)),
            is_executable=bool(mode & stat.S_IXUSR),
            open=partial(_open_zip_entry, archive, entry),
            is_name_guessed=is_guessed,
        )
        if stat.S_ISLNK(mode):
            with member.open() as content:
                member = as_link(member, _decoded(content.read(_MOST_LINK_BYTES))[0])
        members.append(member)
    return members


def _zip_name(entry: zipfile.ZipInfo) -> bytes:
    """Return the entry's name as it is stored, or the UTF-8 one that some tools add beside it."""
    stored = entry.orig_filename.encode("utf-8" if entry.flag_bits & _ZIP_UTF_8 else "cp437")
    extra, start = entry.extra, 0
    while start + 4 <= len(extra):
        kind, length = struct.unpack_from("<HH", extra, start)
        field, start = extra[start + 4 : start + 4 + length], start + 4 + length
        if kind == _ZIP_UNICODE_PATH and field[:5] == struct.pack("<BI", 1, zlib.crc32(stored)):
            return field[5:] or stored
    return stored


def _open_zip_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    if entry.flag_bits & _ZIP_PASSWORD:
        raise ArenaError("the zip has a password. Zip the folder without one.")
    # The other compression methods unpack without a bound, whatever size the entry states.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ArenaError("the zip is compressed in an unusual way. Zip it with Deflate.")
    return archive.open(entry)


class _BoundedTar:
    """A wrapper around a tar archive's decompressed bytes, which limits what listing it costs.

    `tarfile` reads a header of any stated size into memory, and some headers are slow to parse.
    """

    def __init__(self, file: IO[bytes], most_bytes: int) -> None:
        self._file, self._most_bytes, self.tell = file, most_bytes, file.tell
        self._deadline = time.thread_time() + _MOST_LISTING_CPU_S
        self.is_listed = False

    def seekable(self) -> bool:
        return True

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        if position > self._most_bytes:
            raise TooManyBytes
        before = time.thread_time()
        position = self._file.seek(position, whence)
        # Seeking does not count against the deadline, since the limit on bytes bounds its time.
        self._deadline += time.thread_time() - before
        return position

    def read(self, size: int) -> bytes:
        if not self.is_listed:
            if not 0 <= size <= _MOST_HEADER_BYTES or time.thread_time() > self._deadline:
                raise _damaged()
            if self.tell() > self._most_bytes:
                raise TooManyBytes
        return self._file.read(size)


def _tar_members(file: IO[bytes], most_members: int, most_bytes: int) -> list[Member]:
    source: Any = _BoundedTar(file, most_bytes)
    archive, members = tarfile.TarFile(fileobj=source, encoding="utf-8"), list[Member]()
    for entry in archive:
        if len(members) == most_members:
            raise TooManyMembers
        if entry.size < 0:
            raise _damaged()
        # Drop the extended headers. Otherwise every later entry would get a copy of the global
        # ones.
        archive.pax_headers = entry.pax_headers = {}
        name, is_guessed = _decoded(entry.name.encode(errors="surrogateescape"))
        member = Member(
            parts=_checked_parts(name),
            kind="file" if entry.isreg() else "folder" if entry.isdir() else "other",
            size=entry.size,
            modified=entry.mtime if 0 <= entry.mtime < _LATEST_TIME else 0,
            is_executable=bool(entry.mode & stat.S_IXUSR),
            open=partial(_open_tar_entry, archive, entry),
            is_name_guessed=is_guessed,
        )
        if entry.issym() or entry.islnk():
            target = _decoded(entry.linkname.encode(errors="surrogateescape"))[0]
            member = as_link(member, target, from_top=entry.islnk())
        members.append(member)
    # tarfile takes a damaged header for the end of the archive, and the compression's checksum is
    # only tested at the real end. So read on to the real end.
    while padding := source.read(_MOST_HEADER_BYTES):
        if padding.strip(b"\0"):
            raise _damaged()
    source.is_listed = True
    return members


def _open_tar_entry(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    content = archive.extractfile(entry)
    assert content is not None
    return content


def as_link(member: Member, target: str, *, from_top: bool = False) -> Member:
    """Return `member` as a link to `target`.

    `target` starts from the link's folder, or with `from_top` from the top of the archive. If the
    link leads out of the archive, its target matches no member's path.
    """
    path = posixpath.join(*(() if from_top else member.parts[:-1]), target)
    return member._replace(kind="link", target=tuple(posixpath.normpath(path).split("/")))


def _decoded(name: bytes) -> tuple[str, bool]:
    """Return a name in Unicode's composed form, and whether its encoding had to be guessed."""
    try:
        return unicodedata.normalize("NFC", name.decode()), False
    except UnicodeDecodeError:
        return name.decode(ASSUMED_CODE_PAGE), True


def _checked_parts(name: str) -> Parts:
    """Return the components of a member's name, or refuse one that leads out of the archive."""
    name = name.replace("\\", "/")
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    # A drive such as C: is refused at any depth. Unpacking strips the folders that wrap the whole
    # upload, which could move the drive to the start of the path.
    if parts and (".." in parts or re.search(r"^/|(^|/)[A-Za-z]:", name)):
        raise ArenaError(
            f"the entry {quoted(name)} leads out of its folder. Zip the bot's folder itself."
        )
    return parts
