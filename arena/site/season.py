"""A season's own page. Each round's pages are in a folder beside it."""

from arena.site.rendering import HOME, Site, render
from arena.standings.season import SeasonBoard


def season_page(site: Site, board: SeasonBoard) -> str:
    return render("season.html", site, HOME, board=board)
