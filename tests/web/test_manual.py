from arena.web import manual
from tests.support.pages import Html


def test_the_manual_has_anchors_and_only_links_that_work(tmp_path, monkeypatch):
    source = tmp_path / "protocol.md"
    source.write_text(
        "## Game over!\n[a](#game-over) [b](docs/rules.md) [c](arena/protocol/schema.json)\n\n"
        "| x |\n|--:|\n| <img> |\n"
    )
    monkeypatch.setattr(manual, "manual_file", lambda: source)
    page = Html(str(manual.manual_html.__wrapped__()))
    page.assert_inert()
    assert page.tags[0] == ("h2", {"id": "game-over"})
    assert page.links == ["#game-over", "schema.json"]
    assert page.rows == [["x"], ["<img>"]]
