import compileall
import contextlib
import os
import signal

import pytest

from arena.child_process import usable_cores
from tests.support.cup import Cup
from tests.support.raw_bot import RawBot


def pytest_xdist_auto_num_workers():
    """Many tests wait for a server or a clock, so one more worker than cores keeps those busy."""
    return usable_cores() + 1


def pytest_configure(config):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin
    # A shell's background job ignores Ctrl-C, and so would each command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Tests start many Pythons. Under PYTHONDONTWRITEBYTECODE each would compile the arena.
    if not hasattr(config, "workerinput"):
        for package in ("arena", "sample_bots"):
            compileall.compile_dir(config.rootpath / package, quiet=1)


@pytest.fixture(autouse=True, scope="session")
def _own_build_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cup(tmp_path):
    return Cup(tmp_path)


@pytest.fixture
def serve_bot():
    """Starts bots that stop when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(RawBot(*arguments, **options))


@pytest.fixture
def steady(serve_bot):
    """A bot that always makes the first legal move."""
    return serve_bot()
