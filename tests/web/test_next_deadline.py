"""Which deadline the pages show, and what the organiser is asked before one is cut short."""

import re

from tests.support.hosting import WITH_TEAMS, hosting
from tests.support.organiser import words
from tests.support.season import write_round, write_season


def test_the_pages_show_the_earliest_time_that_still_applies(tmp_path, steady):
    def shown():
        pages = ["/", "/join", "/projector.html", "/rounds/week/index.html", "/rules.html"]
        found = [re.search(r'id="deadline">(.*)', host.visitor.read(each)) for each in pages]
        (text,) = {each and words(each[1]) for each in found}
        return text

    bots = dict.fromkeys("ab", steady.url)
    ladder = write_round(tmp_path, "ladder", bots, format="ladder", tables=WITH_TEAMS)
    week = write_round(tmp_path, "week", bots, games=2, tables=f"{WITH_TEAMS}uploads = true\n")
    ladder.path.write_text(f"ends_at = 2999-03-01T12:00:00+01:00\n{ladder.path.read_text()}")
    week.path.write_text(f"starts_at = 2999-01-01T18:00:00Z\n{week.path.read_text()}")
    with hosting(write_season(tmp_path, [ladder, week])) as host:
        assert shown() == "week starts 2999-01-01 18:00 UTC. Uploads for it are due by then."
        host.reaches("waiting", "week")
        desk = host.visitor.read(f"{host.link}/week")
        assert 'id="play-button"' not in desk
        assert "moves its deadline for uploads to now. This cannot be undone" in words(desk)
        host.do("start", "week")
        host.reaches("finished", "week")
        assert shown().startswith("ladder closes 2999-03-01 11:00 UTC.")
        host.do("close", "ladder")
        assert shown() is None
