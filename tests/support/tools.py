"""Programs that some tests need, and that Python cannot install."""

import os
import shutil
from pathlib import Path

import pytest


def require(*names):
    """The path of the first of `names` that is installed. CI fails where others skip."""
    for name in names:
        if path := shutil.which(name):
            return path
    return _missing(names[0])


def require_package(name, pattern):
    """For a library, which is known by a file of its own."""
    if not any(Path("/").glob(pattern.lstrip("/"))):
        _missing(name)


def _missing(name):
    reason = f"{name} is not installed"
    if os.environ.get("ARENA_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)
