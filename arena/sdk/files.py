"""A bot's Python file, as `FILE.py:FUNCTION` names it."""

import sys
from pathlib import Path
from types import ModuleType

from arena.sdk.app import HELLO_KEY
from arena.text import printable, shorten


def import_file(file: Path) -> ModuleType:
    """Imports it under its own name, unless a library has that."""
    name = f"{file.stem}_bot" if file.stem in sys.modules else file.stem
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def version_of(module: ModuleType) -> str | None:
    """From where an SDK bot or a starter keeps what its hello says."""
    hello = getattr(getattr(module, "app", None), "extensions", {}).get(HELLO_KEY)
    version = hello.version if hello else getattr(module, "VERSION", None)
    return shorten(printable(version), 200) if isinstance(version, str) else None
