import pytest

from arena.site.search import Filters, GameIndex
from arena.site.totals import GameSummary, MarkedFault


def game(seats, winners, forfeits=(), absent=(), faults=(), variant="v"):
    return GameSummary("id", variant, tuple(seats), winners, forfeits, absent, (0, 0), faults)


GAMES = [
    game("ab", (0,)),
    game("ba", (0, 1), variant="w"),
    game("ab", (1,), (0,), faults=(MarkedFault(3, 0, "timeout", 3),)),
    game("ca", (1,), (0,), (0,)),
    game("abc", (2,), faults=(MarkedFault(9, 1, "bad_reply", 9),)),
]


def index_of(games):
    index = GameIndex()
    for serial, each in enumerate(games, 1):
        index.add(serial, each)
    return index


@pytest.mark.parametrize(
    ("filters", "serials"),
    [
        ({"bot": "a", "result": "won"}, [4, 1]),
        ({"bot": "a", "result": "lost"}, [5, 3]),
        ({"bot": "a", "fault": "any"}, [3]),
        ({"bot": "a", "opponent": "c"}, [5, 4]),
        ({"bot": "a", "opponent": "a"}, []),
        ({"opponent": "a", "fault": "any"}, [5]),
        ({"fault": "timeout"}, [3]),
        ({"result": "forfeited"}, [4, 3]),
        ({"result": "absent"}, [4]),
        ({"result": "drew", "variant": "w"}, [2]),
        ({"result": "nonsense"}, []),
        ({"bot": "nobody"}, []),
    ],
)
def test_filters(filters, serials):
    assert index_of(GAMES).find(Filters(**filters), 0).serials == serials


def test_a_page_stays_put_while_games_come_in():
    before = index_of(GAMES * 20).find(Filters(), 0).links["Older"]
    early, late = (index_of(GAMES * times).find(Filters(), before) for times in (20, 30))
    assert early.serials == late.serials == list(range(52, 4, -1))
    assert (early.page, early.pages, early.links["Newer"]) == (2, 3, None)
    assert index_of(GAMES).find(Filters(), 1).serials == [5, 4, 3, 2, 1]


def test_a_filter_looks_once_at_games_that_are_alike(monkeypatch):
    index, looked, match = index_of(GAMES * 10_000), [], Filters.match
    monkeypatch.setattr(Filters, "match", lambda *both: looked.append(both) or match(*both))
    assert index.find(Filters(bot="c"), 0).total == 20_000
    assert len(looked) == len(GAMES)
