"""A term under one `arena serve --play`, which is killed in every round."""

import threading
from collections import Counter

import pytest

from tests.support.connecting import eventually
from tests.support.cup import TINY
from tests.support.live_site import ARENA
from tests.support.organiser import Organiser, is_at_rest, published
from tests.support.raw_bot import http
from tests.support.sandboxed import write_bot
from tests.support.season import TEAMS, write_round, write_season
from tests.support.tools import require_sandbox


class Gate:
    """Holds the bots' moves, so that a kill always comes in the middle of a game."""

    def __init__(self):
        self.is_open, self.is_reached = threading.Event(), threading.Event()
        self.is_open.set()

    def on_move(self, _):
        if not self.is_open.is_set():
            self.is_reached.set()
            self.is_open.wait()
        return http()

    def shut(self):
        if self.is_open.is_set():
            self.is_reached.clear()
            self.is_open.clear()


@pytest.mark.slow
def test_a_season_survives_a_kill_in_every_round(tmp_path, serve_bot):
    require_sandbox()
    keys = {"games": 2, "tables": f"{TINY}{TEAMS}uploads = true\n"}
    ladder = write_round(tmp_path, "ladder", {}, format="ladder", **keys)
    first, second = (write_round(tmp_path, f"week{n}", {}, **keys) for n in (1, 2))
    final = write_round(tmp_path, "final", {}, format="knockout", best_of=1, tables=TINY)
    points = [5, 3, 2, 1]
    season = write_season(tmp_path, [ladder, first, second], points=points, final="final.toml")
    gate, hello = Gate(), {"version": "broken"}
    mended, steady = serve_bot(gate.on_move, hello=hello), serve_bot(gate.on_move)

    with Organiser(season.path) as organiser:
        organiser.callback(gate.is_open.set)

        def with_a_kill(action, round):
            gate.shut()
            organiser.do(action, round)
            eventually(gate.is_reached.is_set)
            link = organiser.link
            organiser.kill_and_serve_again()
            assert organiser.link == link
            gate.is_open.set()

        organiser.join("Hosted", mended.url)
        leaving = organiser.join("Leaving", steady.url)
        organiser.start(*ARENA, "connect", organiser.join("Connected"), steady.url).says("^Conn")
        uploader = organiser.join("Uploaded")
        organiser.start(*ARENA, "submit", uploader, write_bot(tmp_path / "code")).ends(0)
        organiser.do("start", "final")
        organiser.sees("Not seeded", "final")
        organiser.do("pause", "final")

        organiser.do("start", "ladder")
        assert len(published(ladder, is_at_rest)["overall"]) == 4
        gate.shut()  # a hello may find the new version before the call does
        hello["version"] = "mended"
        with_a_kill("call", "ladder")
        published(ladder, lambda b: ladder.row("Hosted")["version"] == "mended" and is_at_rest(b))
        assert ladder.row("Hosted")["games"] == 2
        assert "An open ladder" in ladder.assert_verifies()

        with_a_kill("start", "week1")
        table = published(first)["overall"]
        assert [row["games"] for row in table] == [6] * 4
        organiser.post(leaving, do="withdraw")
        with_a_kill("start", "week2")
        assert [row["games"] for row in published(second)["overall"]] == [4] * 3
        organiser.do("close", "ladder")
        assert {row["bot"] for row in published(ladder)["overall"] if row["games"]} == {
            *("Hosted", "Connected", "Uploaded")
        }
        with_a_kill("start", "final")
        board = published(season)
        assert "games that it has played stay" in organiser.read(leaving)

    assert first.board["overall"] == table
    earned = Counter()
    for round in (ladder, first, second):
        rows = round.board["overall"]
        assert not any(sum(row["faults"].values()) for row in rows)
        for row in rows:
            tied = [points[at] for at, other in enumerate(rows) if other["rank"] == row["rank"]]
            earned[row["bot"]] += sum(tied) / len(tied) if row["games"] else 0
    assert {row["bot"]: round_to(row["season_points"]) for row in board["overall"]} == {
        bot: round_to(total) for bot, total in earned.items()
    }
    seeds = [row["bot"] for row in board["overall"] if row["bot"] != "Leaving"]
    assert final.board["bracket"][0]["bots"] == seeds[1:]
    assert board["champion"] == final.board["bracket"][-1]["winner"]
    assert [action["kind"] for action in ladder.board["actions"]] == ["withdraw", "close"]
    assert "Verified the season League." in season.assert_verifies()


def round_to(points):
    return round(points, 4)
