import pytest

from tests.support.tools import require_sandbox


@pytest.fixture(autouse=True)
def _sandbox():
    require_sandbox()
