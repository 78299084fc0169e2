from arena.web import manual
from tests.support.pages import Html


def test_the_manual_has_anchors_and_only_links_that_work(tmp_path, monkeypatch):
    source = tmp_path / "protocol.md"
    source.write_text(
        "## Game over!\n[a](#game-over) [b](docs/sdk.md) [c](arena/protocol/schema.json)\n"
        "[d](docs/reference/rules.md#points)\n\n"
        "| x |\n|--:|\n| <img> |\n"
    )
    monkeypatch.setattr(manual, "manual_file", lambda _: source)
    page = Html(str(manual.read_manual.__wrapped__("protocol.md").html))
    page.assert_inert()
    assert page.tags[0] == ("h2", {"id": "game-over"})
    assert page.links == ["#game-over", "schema.json", "rules.html#points"]
    assert page.rows == [["x"], ["<img>"]]
