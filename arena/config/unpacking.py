"""Turns an upload, which is a zip or one source file, into a bot's folder, and a folder into a zip.

Only plain files are ever written, under names that were checked, so none can land elsewhere.
"""

import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from arena.bots.entrant import Launched
from arena.config.bot_dirs import BOT_FILE, near_miss
from arena.config.bots import read_bot_folder
from arena.errors import ArenaError, quoted
from arena.sdk.starters import SUFFIXES, folder_around
from arena.text import shorten

MAX_UPLOAD_BYTES = 10 << 20
MAX_UNPACKED_BYTES = 30 << 20
MAX_FILES = 1000
_MAX_ENTRIES = 30_000  # with those that are left out
_MAX_DEPTH, _MAX_NAME_BYTES = 20, 200
TOO_LARGE = (
    f"the upload is over the limit of {MAX_UPLOAD_BYTES >> 20} MiB. "
    "Leave out what the bot does not need, such as .git, .venv and what a build makes."
)
# What systems, editors and package managers leave in a folder, and is of no use on another machine.
_LITTER = re.compile(
    r"__MACOSX|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|\.git|\.idea|\.vscode|\.?venv|__pycache__"
    r"|\.\w+_cache"
)
_PROGRAM_MARKS = (b"#!", b"\x7fELF")
_Parts = tuple[str, ...]  # of a path


def unpack(filename: str, data: bytes, folder: Path) -> tuple[Launched, str]:
    """Fills `folder`, and returns its bot and a note on what was left out.

    A refusal is for the team to read, and names no path of ours.
    """
    if len(data) > MAX_UPLOAD_BYTES:
        raise ArenaError(TOO_LARGE)
    if not data:
        raise ArenaError("the file is empty. Save it, and upload it again.")
    suffix = PurePosixPath(filename).suffix.lower()
    if data.startswith(b"PK\x03\x04") or suffix == ".zip":
        files, note = _files_of_zip(data)
    elif suffix in SUFFIXES:
        files, note = {filename: data}, ""
    else:
        raise ArenaError(
            f"{quoted(filename)} is no zip and no source file. Upload a zip of the bot's folder, "
            f"or one file that ends in {', '.join(SUFFIXES)}."
        )
    if len(files) == 1:
        ((name, code),) = files.items()
        if (suffix := PurePosixPath(name).suffix.lower()) in SUFFIXES:
            files = folder_around(suffix, code)
    for name, content in files.items():
        _write(folder, name, content)
    return _bot_in(folder), note


def _files_of_zip(data: bytes) -> tuple[dict[str, bytes], str]:
    # Each entry has this mark, and counting them is far quicker than reading them.
    if data.count(b"PK\x01\x02") > _MAX_ENTRIES:
        raise _too_many_files()
    with _explaining_damage(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        entries: dict[_Parts, zipfile.ZipInfo] = {}
        for entry in archive.infolist():
            if (parts := _parts_of(entry)) and entries.setdefault(parts, entry) is not entry:
                raise ArenaError(f"the zip holds {quoted('/'.join(parts))} twice. Zip it anew.")
        kept, note = _select({parts: entry.file_size for parts, entry in entries.items()})
        # Zipping a folder, and not its files, puts everything inside that folder.
        wrapping = len(os.path.commonprefix([parts[:-1] for parts in kept]))  # noqa: RUF071 (parts)
        return {"/".join(each[wrapping:]): _content(archive, entries[each]) for each in kept}, note


def _parts_of(entry: zipfile.ZipInfo) -> _Parts:
    """Nothing for a folder."""
    name = entry.filename
    if not entry.flag_bits & 0x800:  # macOS and Linux write UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    name = name.replace("\\", "/")
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.endswith("/"):
        return ()
    # A drive counts at any depth, since the folders above it may be taken off.
    if ".." in parts or re.search(r"^/|(^|/)[A-Za-z]:", name):
        raise ArenaError(
            f"the zip's entry {quoted(name)} leads out of its folder. Zip the bot's folder itself."
        )
    return parts


def _select(sizes: dict[_Parts, int]) -> tuple[list[_Parts], str]:
    """The files to keep, and a note on the others."""
    litter = {parts: name for parts in sizes if (name := _litter_in(parts, sizes))}
    kept = [parts for parts in sizes if parts not in litter]
    # A build with no network cannot fetch node_modules again, so it stays if there is room.
    if len(kept) > MAX_FILES or sum(sizes[parts] for parts in kept) > MAX_UNPACKED_BYTES:
        litter |= {parts: "node_modules (too large)" for parts in kept if "node_modules" in parts}
        kept = [parts for parts in kept if parts not in litter]
    if not kept:
        raise ArenaError("it holds no files. Give the folder that has the bot's code.")
    if len(kept) > MAX_FILES:
        raise _too_many_files()
    if sum(sizes[parts] for parts in kept) > MAX_UNPACKED_BYTES:
        raise ArenaError(
            f"its files are over the limit of {MAX_UNPACKED_BYTES >> 20} MiB when unpacked. "
            "Leave out what the bot does not need."
        )
    names = shorten(", ".join(sorted(set(litter.values()))), 300)
    return kept, names and f"Left out: {names}"


def _litter_in(parts: _Parts, files: Container[_Parts]) -> str | None:
    """The name of the first part of this path that is of no use on another machine."""
    for depth, part in enumerate(parts[:_MAX_DEPTH]):
        if (
            _LITTER.fullmatch(part)
            or (*parts[: depth + 1], "pyvenv.cfg") in files
            or (part == "target" and (*parts[:depth], "Cargo.toml") in files)
            or (part == ".bin" and "node_modules" in parts[:depth])
        ):
            return part
    return None


def _content(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise _not_plain(entry.filename)
    if entry.flag_bits & 1:
        raise ArenaError("the zip has a password. Zip the folder without one.")
    # The other methods inflate without a bound, whatever size the entry states.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ArenaError("the zip is compressed in an unusual way. Zip it with Deflate.")
    with archive.open(entry) as file:
        return file.read(entry.file_size)


@contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, RuntimeError):
        raise ArenaError(
            "the file is damaged, or is no zip. Zip the bot's folder anew, and upload that."
        ) from None


def _too_many_files() -> ArenaError:
    return ArenaError(
        f"it is over the limit of {MAX_FILES:,} files. Leave out what the bot does not need, "
        "such as libraries that the system has."
    )


def _not_plain(name: str) -> ArenaError:
    return ArenaError(f"{quoted(name)} is a link, or no plain file. Put a copy in its place.")


def _write(folder: Path, name: str, content: bytes) -> None:
    if name.count("/") >= _MAX_DEPTH or len(name.encode()) > _MAX_NAME_BYTES:
        raise ArenaError(f"the path {quoted(name)} is too long or too deep. Shorten it.")
    # A shell takes Windows' line ends for a part of each command.
    if name.endswith(".sh") or (content.startswith(b"#!") and b"\0" not in content):
        content = content.replace(b"\r\n", b"\n")
    path = folder / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except (FileExistsError, NotADirectoryError):
        raise ArenaError(f"{quoted(name)} clashes with another file's name. Rename one.") from None
    # Zips from Windows do not say what may be run.
    path.chmod(0o755 if name.endswith(".sh") or content.startswith(_PROGRAM_MARKS) else 0o644)


def _bot_in(folder: Path) -> Launched:
    if not (folder / BOT_FILE).is_file():
        hint = near_miss(folder) or 'Add one, with a line such as command = "node bot.js"'
        raise ArenaError(f"it has no {BOT_FILE}, which says how to start the bot. {hint}")
    try:
        bot = read_bot_folder(folder)
    except ArenaError as error:
        raise ArenaError(BOT_FILE + str(error).partition(str(folder / BOT_FILE))[2]) from None
    if not isinstance(bot, Launched):
        raise ArenaError(
            f"an uploaded {BOT_FILE} cannot name a url. Give it a command, "
            "or save the URL on your team's page."
        )
    return bot


def pack(folder: Path) -> tuple[bytes, str]:
    """A zip of what `unpack` would keep of `folder`, and a note on the rest."""
    sizes: dict[_Parts, int] = {}
    for parent, folders, files in os.walk(folder, onerror=_raise):
        # Such a folder may be huge, and its name is enough for the note.
        ends = [x for x in folders if _LITTER.fullmatch(x) or Path(parent, x).is_symlink()]
        folders[:] = sorted(set(folders).difference(ends))
        for path in (Path(parent, name) for name in sorted([*files, *ends])):
            sizes[path.relative_to(folder).parts] = path.lstat().st_size
        if len(sizes) > _MAX_ENTRIES:
            raise _too_many_files()
    kept, note = _select(sizes)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in map("/".join, kept):
            if not stat.S_ISREG((folder / name).lstat().st_mode):
                raise _not_plain(name)
            archive.write(folder / name, name)
    return packed.getvalue(), note


def _raise(error: OSError) -> None:
    raise error
