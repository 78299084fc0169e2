"""Publishes stored games, and reads the pages that come of it."""

import json
from html.parser import HTMLParser

from arena.publishing.folder import Publisher
from arena.storage.results import read_store
from arena.tournament.loading import load_tournament
from arena.tournament.planning import make_plan
from tests.support.played import SEED

AWKWARD_NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "{{ 7*7 }} & ../../up",
    "日本語のボット😀",
    "فريق الصقور (2)",
    "Ｗ" * 64,
]


def write_tournament(folder, names, settings="games = 2", variants=("short",), title="Test Cup"):
    """Writes cup.toml, and returns the tournament that it describes."""

    def toml(value):
        return json.dumps(value, ensure_ascii=False)

    lines = [f"name = {toml(title)}", f'seed = "{SEED}"', f"variants = {toml(variants)}", settings]
    lines += [f'[[bots]]\nname = {toml(name)}\nsample = "greedy"' for name in names]
    path = folder / "cup.toml"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return load_tournament(path, need_secrets=False)


def publish(tournament):
    """Publishes the store as a new run would, and returns the folder."""
    with read_store(tournament.store_path) as store:
        publisher = Publisher(make_plan(tournament, store), tournament.published_folder)
        publisher.publish(store)
    publisher.close()
    return tournament.published_folder


def stored_games(tournament):
    with read_store(tournament.store_path) as store:
        return [stored.game for stored in store.games()]


class Html(HTMLParser):
    """A page's tags, links, text and table rows."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.rows, self.text = [], [], ""
        self._in_cell = False
        self.feed(source if isinstance(source, str) else source.read_text(encoding="utf-8"))

    @property
    def links(self):
        return [each[key] for _, each in self.tags for key in ("href", "src") if key in each]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def assert_inert(self):
        """Nothing here needs a loose Content-Security-Policy, or came from a name."""
        for tag, attributes in self.tags:
            assert tag not in ("style", "img", "iframe")
            assert tag != "script" or "src" in attributes
            assert not [name for name in attributes if name == "style" or name.startswith("on")]


def assert_links_resolve(folder):
    for path in folder.rglob("*.html"):
        for link in Html(path).links:
            if not link.startswith("#"):
                assert not link.startswith("/"), (path, link)
                assert (path.parent / link.partition("#")[0]).is_file(), (path, link)
