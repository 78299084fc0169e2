import compileall
import contextlib
import gc
import os
import signal
import sys

import pytest

from arena.system.child_process import usable_cores
from tests.support.cup import Cup
from tests.support.pauses import TrioWithoutPauses
from tests.support.raw_bot import RawBot


def pytest_xdist_auto_num_workers():
    """Many tests wait for a server or a clock, so two more workers than cores keep those busy."""
    return usable_cores() + 2


def pytest_configure(config):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin
    # A shell's background job ignores Ctrl-C, and so would each command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Tests start many Pythons. Under PYTHONDONTWRITEBYTECODE each would compile the arena.
    if not hasattr(config, "workerinput"):
        for package in ("arena", "sample_bots"):
            compileall.compile_dir(config.rootpath / package, quiet=1)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """This hook halves the time that each worker takes to collect the tests.

    The garbage collector leaves alone the modules and tests, which never die. Rewritten assertions
    are cached even under PYTHONDONTWRITEBYTECODE, which tests that import bots still get.
    """
    gc.disable()
    writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        return (yield)
    finally:
        sys.dont_write_bytecode = writes_none
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="session")
def _own_build_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def skipped_pauses(monkeypatch):
    """This fixture skips the pauses between the tries to wake a bot, in this process.

    A bot that refuses or errs is then absent at once, even with a `startup_s` so long that a busy
    machine cannot make a good bot miss it. It does not suit launched bots, which need real time.
    """
    monkeypatch.setattr("arena.bots.waking.trio", TrioWithoutPauses())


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
