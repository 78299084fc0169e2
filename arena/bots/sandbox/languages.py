"""The languages and build tools that a sandboxed bot can use on this machine."""

import os
import platform
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

from arena.bots.sandbox.runtimes import runtimes

# Each language's program, and the argument that makes it print its version.
_LANGUAGES = {
    "Node.js": ("node", "--version"),
    "Java": ("java", "-version"),
    "GCC": ("g++", "-dumpfullversion"),
    "Go": ("go", "version"),
    "Rust": ("rustc", "--version"),
}
_TOOLS = ("npm", "javac", "mvn", "gradle", "make", "cmake", "cargo")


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
    """Run the program to learn its version. The last argument makes an upgrade ask again."""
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
