"""Works out why a bot did not build, start or listen, from its command, its log and its ports.

Each explanation says what happened, then a colon, and then what to do about it.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from arena.sandbox.spec import PACKAGES, Sandbox
from arena.system.text import printable, shorten

_SHELLS = ("sh", "bash", "dash", "zsh")
_NAME = r"(?P<name>[\w@.+/\\-]{1,100})"
_MOST_SEARCHED_FOLDERS = 500


class _Library(NamedTuple):
    """How one language reports a missing library, and the ways to get it."""

    pattern: str
    hand_in: str  # advice on including the library in the bot's folder
    declare: str = ""  # advice on having a build with a network fetch it, if that is possible


_LIBRARIES = (
    _Library(
        r"No module named '?(?P<name>\w{1,100})(?![\w.])",
        f"run pip install --target {PACKAGES} with the package's name in the bot's folder, and "
        f"hand in {PACKAGES} too (this suits pure Python)",
        "name the package in requirements.txt, or under dependencies in pyproject.toml",
    ),
    _Library(
        r"Cannot find (?:module|package) '(?P<name>[\w@][\w@./-]{0,100})'|npm (?:error|ERR!) code "
        r"(?:ENOTCACHED|EAI_AGAIN|ENOTFOUND)",
        "run npm install at home, and hand in node_modules too, within the limits on uploads",
        "name the package under dependencies in package.json",
    ),
    _Library(
        r"in offline mode and the artifact|or one of its dependencies could not be resolved"
        r"|Could not (?:resolve|transfer) |UnknownHostException: \S*gradle",
        "build with javac as the Java starter does, with your libraries' jars in lib, or hand in a "
        "jar that you built at home",
        "have each library's right name and version in pom.xml or build.gradle",
    ),
    _Library(
        rf"error: package {_NAME} does not exist",
        "put the library's jar into lib, and have lib/* in the class path",
    ),
    _Library(
        rf"no required module provides package {_NAME}|disabled by GOPROXY=off"
        r"|missing go\.sum entry",
        "run go mod vendor at home, and hand in the folder vendor too",
        "run go mod tidy at home",
    ),
    _Library(
        r"no matching package named `(?P<name>[\w-]{1,100})`|--offline was specified"
        r"|you're using offline mode",
        "run cargo vendor at home, save what it prints as .cargo/config.toml, and hand in the "
        "folder vendor too",
        "name the crate under dependencies in Cargo.toml",
    ),
    _Library(
        rf"fatal error: {_NAME}: No such file",
        "put the library's headers into the bot's folder, and give the compiler -I with that "
        "folder. If it is a header of Windows or macOS, use Linux's in its place",
    ),
)
_MISSING_FILE = re.compile(
    r"(?:No such file or directory: '|can't open file '|Cannot find module '|fatal error: "
    rf"|no such file or directory, open '|FileNotFoundException: |file not found: ){_NAME}"
)
_MISSING_PROGRAM = re.compile(
    r"(?m)^(?:\[cannot run (\S{1,100}) in the sandbox|(?:\S+: (?:line )?\d+: )?(\S{1,100}): "
    r"(?:command )?not found$)"
)
_WINDOWS_PROGRAM = re.compile(r"(?i).*\.(cmd|bat|ps1)|cmd(\.exe)?|powershell(\.exe)?")
_OWN_PYTHON = re.compile(r"(?i)py|(.*[/\\])?python[\d.]*(\.exe)?")
# Patterns to look for in a log, each with its explanation. The first match is used.
_CAUSES = {
    r"UnsupportedClassVersionError|invalid (?:target|source) release|release version \d+ not supp"
    r"|class file has wrong version|(?:is|are) a preview feature|not supported in -source": (
        "it needs a newer Java than this machine has: compile for this machine's version, with "
        "javac's --release or maven.compiler.release in pom.xml"
    ),
    r"requires [gG]o ?(?:>= )?1\.\d|invalid go version|unknown directive: toolchain"
    r"|is not in (?:GOROOT|std) \(\S*/src/(?:slices|maps|cmp|iter|log/slog|math/rand/v2)\)": (
        "it needs a newer Go than this machine has: put this machine's version on the line go in "
        "go.mod, and do without what is newer"
    ),
    r"requires rustc \d|feature `edition\d+` is required|lock file version `?\d"
    r"|failed to parse the `edition` key|use of unstable library feature": (
        "it needs a newer Rust than this machine has: lower the edition and rust-version in "
        "Cargo.toml, delete Cargo.lock, and do without what is newer"
    ),
    r"unrecognized command.line option .-std=|CMake [\d.]+ or higher is required"
    r"|fatal error: (?:format|print|expected|generator|mdspan|flat_map): No such file": (
        "it needs a newer compiler or CMake than this machine has: ask for an older standard or "
        "version, and do without what is newer"
    ),
    r"requires a different Python": (
        "it needs another Python than this machine has: allow this machine's in requires-python"
    ),
    r"node: bad option|ERR_UNKNOWN_BUILTIN_MODULE|ERR_UNKNOWN_FILE_EXTENSION|ERR_REQUIRE_ESM": (
        "it needs a newer Node.js than this machine has: do without what is newer, and compile "
        "TypeScript with tsc"
    ),
    r"for another platform|Unable to resolve \S+-linux-|Cannot find module '?\S+-linux-": (
        "its node_modules was installed for another system: run npm install --os=linux with this "
        "machine's --cpu, or build at home and hand in the JavaScript"
    ),
    r"Exec format error|invalid ELF header|GLIBC(?:XX)?_[\d.]+' not found"
    r"|error while loading shared libraries": (
        "it has a program or a library that was built for another system: hand in the source, "
        "with a line build in bot.toml"
    ),
    r"No matching distribution found for": (
        "pip cannot install one of its packages: check the name and the version that its log "
        "gives, and leave out packages that are only for Windows or macOS"
    ),
    r"unmappable character|Non-UTF-8 code starting with|illegal character: '\\ufeff'": (
        "one of its source files is not plain UTF-8: save the file that its log names as UTF-8"
    ),
    r"Could not find or load main class|no main manifest attribute": (
        "Java cannot find its main class: name the class with its package, as in club.Bot, and "
        "have the folder that the build writes to in the class path"
    ),
    r"NoClassDefFoundError": (
        "Java cannot find a class that it uses: put the library's jar into lib, and have lib/* in "
        "the class path of both build and command"
    ),
    r"(?m)^(?:SyntaxError|IndentationError)\b": (
        "its code has a syntax error: correct the line that its log names. If it runs at home, it "
        "needs a newer version of its language than this machine has"
    ),
    r"[Rr]ead-only file system": (
        "it writes outside its folder: write to its own folder or to /tmp"
    ),
}


def explain_command(command: Sequence[str], cwd: Path, search_path: str | None) -> str | None:
    """Return each mistake that keeps the command from running and its fix, or None if none."""
    try:
        mistakes = list(_mistakes(command, cwd, search_path))
    except (OSError, ValueError):
        return None
    if not mistakes:
        return None
    problems, fixes = zip(*mistakes, strict=True)
    return printable(f"{', and '.join(problems)}: {', and '.join(fixes)}")


def _mistakes(
    command: Sequence[str], cwd: Path, search_path: str | None
) -> Iterator[tuple[str, str]]:
    """Yield each problem with the command, paired with its fix."""
    program, *arguments = command
    file, name, is_bare = cwd / program, shorten(program, 200), Path(program).name == program
    if not cwd.is_dir():
        yield f"its folder {cwd} does not exist", "correct cwd"
    elif is_bare and shutil.which(program, path=search_path):
        if program in _SHELLS and arguments and _first_line(cwd / arguments[0]).endswith(b"\r\n"):
            yield _windows_line_ends(arguments[0])
    elif not file.is_file():
        if is_bare:
            yield f"{name} is not installed, or not on the PATH", "install it, or correct its name"
        else:
            yield f"there is no file {name} in {cwd}", "build it first, or correct its path"
    elif sys.platform == "win32":
        if file.suffix.lower() not in (".exe", ".bat", ".cmd"):
            yield f"Windows cannot run {name} by itself", "put its interpreter's name before it"
    else:
        if is_bare:
            yield f"{name} is sought on the PATH, not in its folder", f"write ./{name}"
        if not os.access(file, os.X_OK):
            yield f"{name} is not executable", f"run chmod +x {shlex.quote(name)}"
        yield from _script_mistakes(name, _first_line(file), cwd, search_path)


def _script_mistakes(
    name: str, line: bytes, cwd: Path, search_path: str | None
) -> Iterator[tuple[str, str]]:
    if b"\0" in line or not line:
        return  # it is a compiled program or empty, and so no script
    if line.endswith(b"\r\n"):
        yield _windows_line_ends(name)
    if not line.startswith(b"#!"):
        yield (
            f"the first bytes of {name} are not #!",
            "start it with a line such as #!/bin/sh, saved without a byte order mark",
        )
    elif words := [os.fsdecode(word) for word in line[2:].split() if not word.startswith(b"-")]:
        if Path(words[0]).name == "env" and words[1:] and "=" not in words[1]:
            interpreter, is_there = words[1], bool(shutil.which(words[1], path=search_path))
        else:
            interpreter, is_there = words[0], (cwd / words[0]).exists()
        if not is_there:
            yield f"{name} needs {interpreter}, which is missing", "install it, or mend the #! line"


def _windows_line_ends(name: str) -> tuple[str, str]:
    return f"{name} has Windows line ends (CRLF)", "save it with LF line ends"


def _first_line(file: Path) -> bytes:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as content:
                return content.readline(512)
    return b""


def listens_elsewhere(pid: int, port: int) -> list[str]:
    """Return the addresses on which the descendants of the process `pid` listen.

    Return an empty list if one of them can be reached at 127.0.0.1 on `port`.
    """
    import psutil  # slow to import, and most bots are up before this function is called

    # Where the system refuses to tell, psutil may raise any of these errors. They are ignored, as
    # the result is only a hint.
    found, unknown = set(), (psutil.Error, OSError, RuntimeError)
    with suppress(*unknown):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(*unknown):
                sockets = process.net_connections("tcp")
                found |= {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}
    addresses = sorted(f"[{ip}]:{at}" if ":" in ip else f"{ip}:{at}" for ip, at in found)
    return [] if {f"127.0.0.1:{port}", f"0.0.0.0:{port}"} & set(addresses) else addresses


def advice_for_a_function(command: Sequence[str]) -> str:
    """Return a sentence on serving a plain function, if `command` runs a Python file."""
    file = next((word for word in command if word.endswith(".py")), None)
    if file is None:
        return ""
    serving = f"$PYTHON -m arena bot {printable(shorten(file, 80))}:choose"
    return f'. If the file has only a function, write command = "{serving}"'


def explain_log(log: str, folder: Path, sandbox: Sandbox | None) -> str | None:
    """Return the cause that `log` shows, or None. `folder` has the bot's files."""
    return next(_causes(log, folder, sandbox), None)


def _causes(log: str, folder: Path, sandbox: Sandbox | None) -> Iterator[str]:
    yield from (cause for pattern, cause in _CAUSES.items() if re.search(pattern, log))
    for name in dict.fromkeys(_MISSING_FILE.findall(log)):
        yield from _misspelt_file(name, folder)
    for library in _LIBRARIES:
        if found := re.search(library.pattern, log):
            yield _missing_library(library, found.groupdict().get("name"), sandbox)
    if sandbox and (found := _MISSING_PROGRAM.search(log)):
        yield from _missing_program(found[1] or found[2], folder, sandbox)


def _misspelt_file(name: str, folder: Path) -> Iterator[str]:
    """Explain a missing file that exists under another case, or is named with backslashes.

    Such a path works on its author's Windows or macOS, but not on Linux.
    """
    wanted = PurePosixPath(name.replace("\\", "/")).name
    for _, _, names in islice(os.walk(folder), _MOST_SEARCHED_FOLDERS):
        for actual in (each for file in names for each in (file, Path(file).stem)):
            if actual.casefold() == wanted.casefold() and (actual != wanted or "\\" in name):
                yield (
                    f"it asks for {name.removeprefix('/bot/')}, and its file is called {actual}: "
                    "write a path with the file's own capitals, and with / between folders"
                )


def _missing_library(library: _Library, name: str | None, sandbox: Sandbox | None) -> str:
    needed = f"it needs {name or 'a package'}"
    if sandbox is None:
        return f"{needed}, which cannot be found: install what its log names, or correct the name"
    if not library.declare:
        return f"{needed}, which is not installed here: {library.hand_in}"
    if sandbox.build_network:
        return f"{needed}, which its build did not get: {library.declare}"
    return (
        f"{needed}, and packages are not installed here, as builds have no network: "
        f"{library.hand_in}. Or ask the organiser to set build_network, and {library.declare}"
    )


def _missing_program(name: str, folder: Path, sandbox: Sandbox) -> Iterator[str]:
    names = {path.name for path in folder.iterdir()}
    if _OWN_PYTHON.fullmatch(name):
        yield f"it runs {name}, which is not on this machine: write $PYTHON in its place"
    elif _WINDOWS_PROGRAM.fullmatch(name):
        yield f"it runs {name}, which is only for Windows: give a command that Linux has too"
    elif name.lower().endswith(".exe"):
        yield (
            f"it runs {name}, which is a name for Windows: leave out .exe, and have a line build "
            "in bot.toml make the program from its source"
        )
    elif "package.json" in names and name in ("tsc", "tsx", "ts-node", "esbuild", "nodemon"):
        yield (
            f"it runs {name}, and its node_modules lacks that or was left out as too large: build "
            "at home, hand in the JavaScript, and run that with node and no line build"
            + ("" if sandbox.build_network else ". Or ask the organiser to set build_network")
        )
    elif "/" not in name and name not in names:
        yield f"it runs {name}, which is not installed here: do without it, or ask the organiser"
