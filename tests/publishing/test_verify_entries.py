"""A ladder's entries that would be slow to follow are refused before any is followed."""

import shutil
from pathlib import Path

import pytest

from arena.publishing.verify import events
from arena.standings.ladder import LadderTally
from tests.support.forger import Forger

ROUNDS = Path(__file__).parents[1] / "fixtures/release-0.2/league/leaderboards/league/rounds"


@pytest.fixture
def forger(tmp_path):
    """An open ladder of release 0.2. Two of the bots in its entries have left it."""
    return Forger(shutil.copytree(ROUNDS / "open-ladder", tmp_path / "ladder"))


def refusal(forger, monkeypatch, versions):
    last = forger.board["entries"][-1]
    forger.board["entries"] += [last | {"versions": each} for each in versions]
    monkeypatch.delattr(LadderTally, "_rate")
    result = forger.verify()
    assert result.exit_code == 1
    return result.stdout


def test_entries_of_unknown_bots_are_refused(forger, monkeypatch):
    strangers = [{f"bot {number}": "1"} for number in range(1000)]
    assert "name 1,000 unknown bots" in refusal(forger, monkeypatch, strangers)


def test_bots_that_played_before_they_left_are_not_unknown(forger, monkeypatch):
    monkeypatch.setattr(events, "MOST_UNKNOWN_BOTS", 0)
    assert forger.verify().exit_code == 0


def test_many_versions_of_many_bots_with_no_game_are_refused(forger, monkeypatch):
    bots = [f"bot {number}" for number in range(1000)]
    forger.board["events"] = [{"event": "removed", "bot": bot} for bot in bots]
    versions = [dict.fromkeys(bots, "0"), *({bots[0]: str(number)} for number in range(100))]
    assert "too many entries with no game between" in refusal(forger, monkeypatch, versions)
