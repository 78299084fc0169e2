"""Derives a launched bot's version from its files, leaving out what the bot itself writes.

A sandboxed bot writes only to a copy of its folder. Any other bot runs in the folder itself, and no
portable call says who wrote a file. So a change counts as the bot's own output if it was made while
the bot was busy (being built, starting, answering or stopping), unless the changed file is source
code. What was left out is remembered in the user's cache folder, so that the version stays the same
from one `arena` command to the next.
"""

import hashlib
import json
import math
import os
import re
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import msgspec
import trio
from filelock import FileLock

from arena.bots.builds import cache_folder
from arena.bots.entrant import Entrant, Launched
from arena.system.files import replace_file
from arena.system.folders import Content, Listed, digest_of, fingerprint, listing

_SOURCE_SUFFIX = re.compile(
    r"(?i)\.(c|cc|cjs|clj|cpp|cs|cxx|dart|erl|exs?|fs|go|h|hpp|hs|java|jl|jsx?|kt|lua|mjs|ml|nim"
    r"|php|pl|ps1|py|r|rb|rkt|rs|scala|sh|swift|tsx?|zig)"
)
_TOOL_NAMES = ("node_modules", ".idea", ".vscode", ".DS_Store")
_TOOL_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")  # in a virtual environment, and in Cargo's target
_SETTLE_S = 0.25  # a bot may still write just after it has answered


class _Record(msgspec.Struct):
    """What is remembered about one bot's folder. Each file is keyed by its path in the folder."""

    seen: dict[str, Content] = {}  # every file, as it was last seen
    counted: dict[str, Content] = {}  # the files in the version, as a person last left them
    runs: dict[str, tuple[int, float]] = {}  # each run of the bot: the arena's pid, and its start


class ContentVersion:
    """Computes a bot's version from its files. The bot must be run inside `running`."""

    def __init__(self, entrant: Entrant) -> None:
        self._bot = bot = (
            entrant if isinstance(entrant, Launched) and entrant.version_is_content else None
        )
        self._folder = Path(os.path.realpath(bot.cwd if bot else ""))
        self._is_tracked = bot is not None and bot.has_own_folder and bot.sandbox is None
        # The spans of time in which the bot ran with no request to answer.
        self._idle: list[tuple[float, float]] = []
        self._idle_since = math.inf

    async def current(self) -> str | None:
        """Return a short hash of the bot's files and commands.

        Return None if the bot reports its own version, or if its files cannot be read.
        """
        with suppress(OSError):
            if self._bot is not None:
                files = await trio.to_thread.run_sync(self._fingerprint, self._bot)
                content = files, self._bot.command, self._bot.build
                return hashlib.sha256(ascii(content).encode()).hexdigest()[:12]
        return None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Treat changes to the folder during this block as output of the bot or its build."""
        run = uuid.uuid4().hex

        def note(is_running: bool) -> None:
            with suppress(OSError), self._updated_record() as record:
                record.runs.pop(run, None)
                if is_running:
                    record.runs[run] = os.getpid(), time.time()

        try:
            if self._is_tracked:
                await trio.to_thread.run_sync(note, True)
            yield
        finally:
            if self._is_tracked:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(note, False)

    def note_idle(self) -> None:
        """Note that the bot has no request to answer, so later changes are a person's edits."""
        self._idle_since = time.time() + _SETTLE_S

    def note_busy(self) -> None:
        """Note that the bot may write again, because it starts, answers or is being stopped."""
        if self._idle_since < (now := time.time()):
            self._idle.append((self._idle_since, now - _SETTLE_S / 10))  # file times lag a little
        self._idle_since = math.inf

    def _fingerprint(self, bot: Launched) -> str:
        if not bot.has_own_folder:
            return _fingerprint_of_named_code(bot.command, self._folder)
        if not self._is_tracked:
            return fingerprint(self._folder)
        with self._updated_record() as record:
            return digest_of(record.counted)

    @contextmanager
    def _updated_record(self) -> Iterator[_Record]:
        """Yield the folder's record with the changes since it was last seen, and then save it."""
        name = hashlib.sha256(os.fsencode(self._folder)).hexdigest()
        file = cache_folder().with_name("versions") / f"{name}.json"
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            record, saved = _Record(), ""
            with suppress(FileNotFoundError, ValueError):
                # Unlike msgspec, json keeps file names that are not Unicode.
                record = msgspec.convert(json.loads(saved := file.read_text()), _Record)
            self._update(record, listing(self._folder, leave_out=_belongs_to_a_tool))
            yield record
            if (text := json.dumps(msgspec.to_builtins(record))) != saved:
                file.with_suffix(".new").write_text(text)
                replace_file(file.with_suffix(".new"), file)

    def _update(self, record: _Record, files: dict[str, Listed]) -> None:
        """Update the record from a new listing, counting only the changes that people made."""
        began = min((since for _, since in record.runs.values()), default=math.inf)
        record.runs = {run: each for run, each in record.runs.items() if _is_alive(*each)}
        counted = {}
        for place, (content, changed_at) in files.items():
            is_output = changed_at >= began - _SETTLE_S and not _is_source(place)
            is_known_output = place in record.seen and place not in record.counted
            if not is_known_output and self._was_idle(changed_at):
                is_output = False
            if place in record.counted and not record.runs:
                # An `arena` command that was killed has left no record of when its bot ended.
                is_output = False
            if content != record.seen.get(place) and not is_output:
                counted[place] = content
            elif place in record.counted:
                counted[place] = record.counted[place]
        record.seen = {place: each.content for place, each in files.items()}
        record.counted = counted

    def _was_idle(self, moment: float) -> bool:
        return moment >= self._idle_since or any(a <= moment < b for a, b in self._idle)


def _fingerprint_of_named_code(command: Sequence[str], cwd: Path) -> str:
    """Hash the programs that a command names, and all same-language files beside a source file."""
    files: set[Path] = set()
    for word in command:
        for path in (cwd / word, cwd / word.rpartition(":")[0]):  # the second is FILE.py:FUNCTION
            if not os.path.isfile(path):  # noqa: PTH113 (never raises)
                continue
            if _is_source(path.name):
                files.update(path.parent.glob(f"*{path.suffix}"))
            elif word == command[0] or path.suffix == ".jar":  # any other file may be the bot's log
                files.add(path)
    digest = hashlib.sha256()
    for file in filter(Path.is_file, sorted(files)):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def _belongs_to_a_tool(path: Path) -> bool:
    """Return whether `path` holds installed packages, which can be huge, or an editor's state."""
    return path.name in _TOOL_NAMES or any(os.path.exists(path / mark) for mark in _TOOL_MARKERS)  # noqa: PTH110 (never raises)


def _is_source(place: str) -> bool:
    return bool(_SOURCE_SUFFIX.fullmatch(Path(place).suffix)) or place == "bot.toml"


def _is_alive(pid: int, since: float) -> bool:
    """Return whether the process that began a run at `since` is still there."""
    import psutil  # slow to import

    with suppress(psutil.Error):
        # A process that was created after the run began has only reused the id.
        return psutil.Process(pid).create_time() < since + 2
    return False
