"""Turns an upload, an archive or a single file, into a bot's folder, and a folder into a zip.

Only plain files are ever written, under names that were checked, so no file can land outside the
bot's folder.
"""

import io
import os
import re
import shutil
import stat
import time
import unicodedata
import zipfile
from codecs import BOM_UTF8
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from arena.bots.entrant import Launched
from arena.config.bot_dirs import BOT_FILE
from arena.config.bots import read_bot_folder
from arena.config.files import decode
from arena.config.model import Registration
from arena.config.projects import advice_on_bot_file
from arena.sdk.starters.single_files import SUFFIXES, folder_around, needs_decoding
from arena.system.errors import ArenaError, quoted
from arena.system.text import shorten
from arena.uploads.archives import (
    Member,
    Parts,
    TooManyBytes,
    TooManyMembers,
    as_link,
    is_archive,
    open_archive,
)

_MAX_DEPTH, _MAX_NAME_BYTES = 20, 200
_MOST_LINKS_IN_A_ROW = 8
# What systems, editors and package managers leave in a folder, and is of no use on another machine.
_JUNK = re.compile(
    r"__MACOSX|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|\.git|\.idea|\.vscode|\.vs|\.gradle"
    r"|\.?venv|__pycache__|\.\w+_cache|cmake-build-\w+|CMakeCache\.txt|CMakeFiles"
)
_SCRIPT_NAME = re.compile(r".*\.sh|(GNUm|M|m)akefile", re.DOTALL)
_LINUX_PROGRAM, _MACOS_PROGRAM = b"\x7fELF", b"\xcf\xfa\xed\xfe"


class UploadLimits(NamedTuple):
    """The limits on an upload, which all follow from `upload_mb`."""

    upload_mb: int = Registration.upload_mb

    @property
    def upload_bytes(self) -> int:
        return self.upload_mb << 20

    @property
    def unpacked_mb(self) -> int:
        return 3 * max(self.upload_mb, Registration.upload_mb)

    @property
    def files(self) -> int:
        return 100 * max(self.upload_mb, Registration.upload_mb)

    @property
    def entries(self) -> int:
        """The limit on an archive's members, counting folders and the files that are left out."""
        return 28_000 + 2 * self.files

    def too_large(self) -> ArenaError:
        """Return the error for an upload that is larger than `upload_mb`."""
        return _over_the_limit(f"the upload is over the limit of {self.upload_mb} MiB")

    def too_large_unpacked(self) -> ArenaError:
        return _over_the_limit(f"unpacked, it is over the limit of {self.unpacked_mb} MiB")

    def too_many_files(self) -> ArenaError:
        return _over_the_limit(f"it is over the limit of {self.files:,} files")


def _over_the_limit(problem: str) -> ArenaError:
    return ArenaError(
        f"{problem}. Leave out what the bot does not need, such as .git, .venv and what a build "
        "makes, or ask the organiser to raise upload_mb."
    )


def unpack(
    filename: str, file: IO[bytes], folder: Path, limits: UploadLimits
) -> tuple[Launched, str]:
    """Fill the empty `folder` from an upload. Return its bot, and notes on what was changed.

    An `ArenaError` from here is shown to the team, so it names no path on the server.
    """
    if (size := file.seek(0, os.SEEK_END)) > limits.upload_bytes:
        raise limits.too_large()
    if not size:
        raise ArenaError("the file is empty. Save it, and upload it again.")
    suffix, notes = _suffix(filename), []
    if suffix != ".jar" and (is_archive(file) or suffix == ".zip"):
        notes = _extract(file, folder, limits)
        files = [path for path in folder.rglob("*") if path.is_file()]
        if len(files) == 1 and _suffix(files[0].name) in SUFFIXES:
            code = files[0].read_bytes()
            files[0].unlink()
            _write_single_file(files[0].name, code, folder, notes)
    elif suffix in SUFFIXES:
        file.seek(0)
        _write_single_file(filename, file.read(), folder, notes)
    else:
        raise ArenaError(
            f"{quoted(filename)} is no zip, tar or source file. Upload a zip of the bot's folder, "
            f"or one file that ends in {', '.join(SUFFIXES)}."
        )
    return _bot_in(folder), "\n".join(notes)


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _write_single_file(name: str, code: bytes, folder: Path, notes: list[str]) -> None:
    if needs_decoding(_suffix(name), code):
        text, assumed = decode(code, "Save it as UTF-8.")
        code = text.encode()
        if assumed:
            notes.append(f"Warning: the file is not Unicode, so {assumed} was assumed.")
    for path, content in folder_around(_suffix(name), code).items():
        with _creating(folder, path) as target:
            target.write_bytes(content)


def _extract(file: IO[bytes], folder: Path, limits: UploadLimits) -> list[str]:
    """Write what is of use in the archive into `folder`, and return notes on the rest."""
    # A tar is decompressed whole, including the files that are left out, so this limit is higher
    # than the limit on what is kept.
    most_bytes = 5 * limits.unpacked_mb << 20
    try:
        with open_archive(file, limits.entries, most_bytes) as members:
            kept, left_out = _select(members, limits)
            left_out |= _write_members(kept, folder)
    except TooManyMembers:
        raise limits.too_many_files() from None
    except TooManyBytes:
        raise limits.too_large_unpacked() from None
    notes = [_left_out_note(left_out)] if left_out else []
    if guessed := [quoted(member.name) for member in kept if member.is_name_guessed]:
        notes.append(
            "Warning: these names are not UTF-8, so they were read as Western European: "
            f"{shorten(', '.join(guessed), 300)}. If one is wrong, rename it to plain letters, "
            "or hand in the folder with arena submit."
        )
    return notes


def _left_out_note(names: Iterable[str]) -> str:
    return f"Left out: {shorten(', '.join(sorted(names)), 300)}"


def _select(members: list[Member], limits: UploadLimits) -> tuple[list[Member], set[str]]:
    """Choose which members to keep: files, links to files and empty folders.

    Return those members, and the names of what is left out.
    """
    files: dict[Parts, Member] = {}
    for member in members:
        is_file = member.parts and member.kind != "folder"
        if is_file and files.setdefault(member.parts, member) is not member:
            raise ArenaError(f"it holds {quoted(member.name)} twice. Remove one, and zip it anew.")
    junk = {parts: name for parts in files if (name := _junk_in(parts, files))}
    useful = {parts: member for parts, member in files.items() if parts not in junk}
    kept, left_out = [_resolved(member, useful) for member in useful.values()], {*junk.values()}
    # A build with no network cannot fetch node_modules again, so that folder is kept if the limits
    # leave room for it.
    if _excess(kept, limits):
        kept = [member for member in kept if "node_modules" not in member.parts]
        left_out.add("node_modules (too large)")
    if refusal := _excess(kept, limits):
        raise refusal
    if not kept:
        raise ArenaError("it holds no files. Give the folder that has the bot's code.")
    paths = {member.parts for member in kept}
    for member in kept:
        if member.kind == "other" or (member.kind == "link" and member.target not in paths):
            raise ArenaError(
                f"{quoted(member.name)} is a link to a folder or to something outside the upload, "
                "or is no plain file. Put a copy in its place."
            )
    # Empty folders are kept, because a bot may expect one, say for its logs.
    parents = {member.parts[:-1] for member in members}
    empty = [
        member
        for member in members
        if member.kind == "folder" and member.parts not in parents
        if "node_modules" not in member.parts and not _junk_in(member.parts, files)
    ]
    return kept + empty[: limits.files], left_out


def _resolved(member: Member, files: dict[Parts, Member]) -> Member:
    """Give a link the path and the size of the file that it finally leads to, if there is one."""
    end = member
    for _ in range(_MOST_LINKS_IN_A_ROW):
        if end.kind == "link":
            end = files.get(end.target, end)
    if member.kind != "link":
        return member
    return member._replace(target=end.parts if end.kind == "file" else (), size=end.size)


def _excess(files: list[Member], limits: UploadLimits) -> ArenaError | None:
    """Return the error for the limit that `files` exceed, or None if they fit."""
    if len(files) > limits.files:
        return limits.too_many_files()
    if sum(member.size for member in files) > limits.unpacked_mb << 20:
        return limits.too_large_unpacked()
    return None


def _junk_in(parts: Parts, files: Container[Parts]) -> str | None:
    """Return the first part of this path that is of no use on another machine."""
    for depth, part in enumerate(parts[:_MAX_DEPTH]):
        if (*parts[:depth], ".cargo-checksum.json") in files:
            return None  # cargo refuses a vendored crate that lacks a file
        if (
            _JUNK.fullmatch(part)
            or (*parts[: depth + 1], "pyvenv.cfg") in files
            or (part == "target" and (*parts[:depth], "Cargo.toml") in files)
            # Few archives keep the links in node_modules/.bin, so the build makes that folder
            # again.
            or (part == ".bin" and "node_modules" in parts[:depth])
        ):
            return part
    return None


def _write_members(members: list[Member], folder: Path) -> set[str]:
    """Write the members into `folder`, with a copy of the target in place of each link.

    Files that were built for another system are left out. Return their names, for the note.
    """
    files = [member for member in members if member.kind != "folder"]
    # Zipping a folder, and not its files, puts everything inside that folder. `wrapping` is the
    # path that all the files share, which is taken off.
    wrapping = tuple(os.path.commonprefix([each.parts[:-1] for each in files]))  # noqa: RUF071
    # make compares the files' times. A zip's times are in its maker's time zone, and so may lie in
    # our future.
    ahead_s = max(0, max(member.modified for member in files) - time.time())
    foreign = []

    def inner(parts: Parts) -> str:
        return "/".join(parts[len(wrapping) :])

    for member in sorted(members, key=lambda member: member.kind == "link"):
        if member.parts[: len(wrapping)] != wrapping:
            continue  # an empty folder beside the project
        with _creating(folder, inner(member.parts)) as path:
            if member.kind == "folder":
                path.mkdir(exist_ok=True)
            elif member.kind == "link":
                shutil.copyfile(original := folder / inner(member.target), path)
                shutil.copystat(original, path)
            else:
                start = _write_file(member, path)
                os.utime(path, (max(0, member.modified - ahead_s),) * 2)
                if _is_built_for_another_system(member, start):
                    foreign.append(path)
    for path in foreign:  # if it stayed, make would think that it is up to date
        path.unlink()
    return {f"{path.name} (built for another system)" for path in foreign}


@contextmanager
def _creating(folder: Path, name: str) -> Iterator[Path]:
    """Yield the path of a new file, whose parent folders exist."""
    if name.count("/") >= _MAX_DEPTH or len(name.encode()) > _MAX_NAME_BYTES:
        raise ArenaError(f"the path {quoted(name)} is too long or too deep. Shorten it.")
    try:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        yield path
    except (FileExistsError, NotADirectoryError, IsADirectoryError):
        raise ArenaError(f"{quoted(name)} clashes with another file's name. Rename one.") from None


def _write_file(member: Member, path: Path) -> bytes:
    """Write the file as Linux's tools need it, and return its first bytes."""
    with member.open() as source, path.open("xb") as file:
        start = source.read(4096)
        text = start.removeprefix(BOM_UTF8)
        is_script = text.startswith(b"#!") or bool(_SCRIPT_NAME.fullmatch(path.name))
        if _is_vendored(member):
            file.write(start)
        elif is_script:  # a shell takes a byte-order mark or Windows' line end for part of a word
            text += source.read(member.size)
            file.write(text if b"\0" in text else text.replace(b"\r\n", b"\n"))
        else:
            file.write(text if path.suffix == ".java" else start)  # javac refuses the mark
        shutil.copyfileobj(source, file)
    # Zips from Windows do not say what may be run.
    is_program = member.is_executable or is_script or start.startswith(_LINUX_PROGRAM)
    path.chmod(0o755 if is_program else 0o644)
    return start


def _is_vendored(member: Member) -> bool:
    """Return whether this is a library's file, which its package manager may have a checksum of."""
    return "vendor" in member.parts[:-1]


def _is_built_for_another_system(member: Member, start: bytes) -> bool:
    is_object_file = member.name.endswith(".o") and not start.startswith(_LINUX_PROGRAM)
    return (is_object_file or start.startswith(_MACOS_PROGRAM)) and not _is_vendored(member)


def _bot_in(folder: Path) -> Launched:
    """Return the bot that an unpacked folder describes, which must have a command."""
    if not (folder / BOT_FILE).is_file():
        advice = advice_on_bot_file(folder)
        raise ArenaError(f"it has no {BOT_FILE}, which says how to start the bot. {advice}")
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


def pack(folder: Path, limits: UploadLimits) -> tuple[bytes, str]:
    """Return a zip of what `unpack` would keep of `folder`, and a note on what was left out."""
    paths: dict[Parts, Path] = {}
    for path in _walk(folder):
        paths[_composed(path.relative_to(folder).as_posix())] = path
        if len(paths) > limits.entries:
            raise limits.too_many_files()
    kept, left_out = _select([_member_of(*each, folder) for each in paths.items()], limits)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for member in kept:
            archive.write(paths[member.parts], member.name)
    return packed.getvalue(), _left_out_note(left_out) if left_out else ""


def _composed(path: str) -> Parts:
    return tuple(unicodedata.normalize("NFC", path).split("/"))


def _walk(folder: Path) -> Iterator[Path]:
    """Yield every path in `folder`, but only one for each folder that will be left out.

    Such a folder may be huge, and one path is enough to name it in the note.
    """
    for path in sorted(folder.iterdir()):
        if (marker := path / "pyvenv.cfg").exists():
            yield marker
            continue
        yield path
        if path.is_dir() and not path.is_symlink() and not _is_left_out(path):
            yield from _walk(path)


def _is_left_out(path: Path) -> bool:
    is_cargos_output = path.name == "target" and path.with_name("Cargo.toml").exists()
    return is_cargos_output or bool(_JUNK.fullmatch(path.name))


def _member_of(parts: Parts, path: Path, folder: Path) -> Member:
    """Describe a path on disk as an archive's member, so that `_select` can judge it."""
    facts = path.lstat()
    member = Member(parts, "other", facts.st_size, facts.st_mtime, False, lambda: path.open("rb"))
    if stat.S_ISLNK(facts.st_mode):
        target = Path(os.path.relpath(os.path.realpath(path), os.path.realpath(folder)))
        return as_link(member, "/".join(_composed(target.as_posix())), from_top=True)
    if stat.S_ISDIR(facts.st_mode) and not _is_left_out(path):
        return member._replace(kind="folder")
    return member._replace(kind="file") if stat.S_ISREG(facts.st_mode) else member
