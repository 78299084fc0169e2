"""One `arena serve` at a time has a teams file, and one `arena serve --play` a tournament."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from arena.storage.locks import holding, is_served
from tests.support.connecting import ARENA, Night
from tests.support.cup import arena


@pytest.fixture
def night(tmp_path):
    with Night(tmp_path) as night:
        yield night


def test_a_second_server_of_the_teams_is_refused_until_the_first_is_killed(night, tmp_path):
    teams = tmp_path / "cup.teams.db"
    other_round = tmp_path / "other.toml"
    other_round.write_text(night.club.file.read_text() + 'teams_file = "cup.teams.db"\n')
    assert not is_served(teams)
    night.serve()
    assert is_served(teams)

    before = teams.read_bytes(), sorted(tmp_path.iterdir())
    for arguments in ([night.club.file], [other_round, "--play"]):
        # The port is taken, so a server that got past the lock would end too.
        result = arena("serve", *arguments, "--port", night.port)
        assert (result.exit_code, "already serving these teams" in result.stderr) == (2, True)
    assert (teams.read_bytes(), sorted(tmp_path.iterdir())) == before

    night.server.process.kill()
    night.server.process.wait()
    assert not is_served(teams)
    night.serve()


@pytest.mark.slow
def test_without_teams_only_a_second_server_that_plays_is_refused(night):
    file = night.club.file
    file.write_text('bots = [{name = "a", sample = "greedy"}, {name = "b", sample = "greedy"}]\n')
    night.start(*ARENA, "serve", file, "--play", "--port", night.port).says("Organiser")
    result = arena("serve", file, "--play", "--port", night.port)
    assert (result.exit_code, "already playing it" in result.stderr) == (2, True)
    night.start(*ARENA, "serve", file, "--port", 0).says("Serving")


def test_asking_whether_a_file_is_served_is_never_taken_for_a_server(tmp_path):
    teams, done = tmp_path / "cup.teams.db", threading.Event()

    def keep_asking():
        while not done.wait(0.001):
            is_served(teams)

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(keep_asking)
        try:
            for _ in range(100):
                with holding(teams, "refused"):
                    assert is_served(teams)
                assert not is_served(teams)
        finally:
            done.set()
        asking.result()
