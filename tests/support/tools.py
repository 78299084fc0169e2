"""Programs that some tests need, and that Python cannot install."""

import os
import shutil

import pytest


def require(*names):
    """The path of the first of `names` that is installed. CI fails where others skip."""
    for name in names:
        if path := shutil.which(name):
            return path
    reason = f"{names[0]} is not installed"
    if os.environ.get("ARENA_REQUIRE_TOOLS"):
        pytest.fail(reason)
    pytest.skip(reason)
