import pytest

from tests.support.club import Club, team_bot


@pytest.fixture
def club(tmp_path):
    return Club(tmp_path)


@pytest.fixture
def visitor(club):
    return club.visitor()


@pytest.fixture
def bot():
    with team_bot() as server:
        yield server
