import contextlib

import pytest

from tests.support.cup import Cup
from tests.support.raw_bot import RawBot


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
