"""Finds the system folders and language runtimes that the sandbox mounts, and their versions."""

import os
import platform
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

ARENA_INSIDE = "/arena"  # where the arena's own packages are mounted, so that bots can use the SDK
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64")
# What tools need of /etc. Maven's settings.xml stays hidden, as it may hold passwords.
_SETTINGS = (
    *("alternatives", "ld.so.*", "ssl/certs", "ssl/openssl.cnf", "os-release", "protocols"),
    *("services", "java*", "maven/m2.conf", "maven/logging", "groovy"),
)
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
# Only these parts of a Python installation are mounted, because `python -m venv .` turns the
# organiser's whole folder into an installation.
_PYTHON_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
# The parts of each program's installation to mount. If the first part is missing, the folder is no
# installation (it may be a home folder), and only the program is mounted.
_PARTS = {
    "node": ("include/node", "bin", "lib"),
    "java": ("lib/jvm.cfg", "bin", "lib", "conf", "release"),
    "mvn": ("bin/m2.conf", "bin", "boot", "lib", "conf/logging"),
    "gradle": ("lib/plugins", "bin", "lib"),
    "go": ("pkg/tool", "bin", "pkg", "src", "lib", "go.env", "VERSION"),
    "rustc": ("lib/rustlib", "bin", "lib", "libexec"),
}
# Each language's program, and the argument that makes it print its version.
_LANGUAGES = {
    "Node.js": ("node", "--version"),
    "Java": ("java", "-version"),
    "GCC": ("g++", "-dumpfullversion"),
    "Go": ("go", "version"),
    "Rust": ("rustc", "--version"),
}
_TOOLS = ("npm", "javac", "mvn", "gradle", "make", "cmake", "cargo")


class Runtimes(NamedTuple):
    """What a sandbox can see of this machine, and the PATH to use in it."""

    shown: dict[str, str]  # read-only mounts: each path in the sandbox, with its real path
    search_path: str


@cache
def runtimes() -> Runtimes:
    """Find the system folders and the installed runtimes."""
    paths = [Path("/", name) for name in _SYSTEM]
    paths += [path for pattern in _SETTINGS for path in sorted(Path("/etc").glob(pattern))]
    programs = [Path(sys.executable).parent]
    for prefix in _python_prefixes():
        paths += [prefix / part for part in _PYTHON_PARTS]
    for name, parts in _PARTS.items():
        if (program := _real_program(name)) and not program.is_relative_to("/usr"):
            prefix = program.parent.parent
            is_installation = (prefix / parts[0]).exists()
            paths += [prefix / part for part in parts] if is_installation else [program]
        if program:
            programs.append(program.parent)
    shown: dict[str, str] = {}
    for path in paths:
        if path.exists() and not any(path.is_relative_to(each) for each in shown):
            shown[str(path)] = os.path.realpath(path)
    for package in ("arena", "sample_bots"):
        shown[f"{ARENA_INSIDE}/{package}"] = os.path.realpath(Path(__file__).parents[2] / package)
    # A runtime that was chosen over the system's must come first on the PATH.
    own = [str(each) for each in programs if str(each) not in _SYSTEM_PATH]
    return Runtimes(shown, os.pathsep.join(dict.fromkeys([*own, *_SYSTEM_PATH])))


def runtime_holding(path: Path) -> str | None:
    """Return the mounted folder through which every sandboxed bot could read `path`, if any."""
    real = Path(os.path.realpath(path))
    return next((each for each in runtimes().shown.values() if real.is_relative_to(each)), None)


def _python_prefixes() -> list[Path]:
    """Return Python's installations, including any that a virtual environment's symlinks cross."""
    prefixes, program = [Path(sys.prefix), Path(sys.base_prefix)], Path(sys.executable)
    while program.is_symlink():
        program = Path(os.path.normpath(program.parent / program.readlink()))
        if program.parent.parent.resolve() == Path(sys.base_prefix).resolve():
            prefixes.append(program.parent.parent)
    return prefixes


def _real_program(name: str) -> Path | None:
    if (found := shutil.which(name)) is None:
        return None
    if name == "rustc":  # usually rustup's shim, whose folder is beside cargo's credentials
        with suppress(OSError, subprocess.SubprocessError):
            ask = [found, "--print", "sysroot"]
            root = subprocess.run(ask, cwd="/", capture_output=True, check=True, timeout=60).stdout
            return Path(os.fsdecode(root.strip()), "bin", name).resolve()
        return None
    return Path(found).resolve()


def installed(program: str) -> str | None:
    """Return the path of `program`, if the sandbox has it."""
    return shutil.which(program, path=runtimes().search_path)


def describe_languages() -> str:
    """Return a sentence that names the languages with their versions, and the build tools."""
    with ThreadPoolExecutor() as threads:
        versions = threads.map(lambda probe: _version(*probe), _LANGUAGES.values())
    found = [f"{name} {each}" for name, each in zip(_LANGUAGES, versions, strict=True) if each]
    languages = ", ".join([f"Python {platform.python_version()}", *found])
    tools = ", ".join(filter(installed, _TOOLS)) or "none"
    return f"This server is Linux on {platform.machine()}, with {languages}. Build tools: {tools}."


def _version(program: str, argument: str) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        if path := installed(program):
            return _ask_version(path, argument, os.stat(path).st_ctime_ns)  # noqa: PTH116
    return None


@cache
def _ask_version(path: str, argument: str, _changed_ns: int) -> str | None:
    """Run the program to learn its version.

    `_changed_ns` is only part of the cache's key, so that an upgraded program is run again.
    """
    run = subprocess.run(
        [path, argument],
        cwd="/",
        env={"PATH": runtimes().search_path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=20,
    )
    found = re.search(rb"\d+(\.\d+)*", run.stdout + run.stderr)
    return found[0].decode() if found and not run.returncode else None
