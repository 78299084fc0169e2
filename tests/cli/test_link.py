import pytest

from arena.cli.entering import read_link
from arena.system.errors import ArenaError


@pytest.mark.parametrize("end", ["", "/", "?done=joined", "/#uploads", " \n"])
def test_a_link_is_read_as_people_copy_it(end, monkeypatch):
    link = f"https://club.example/cup/team/0a1b{end}"
    monkeypatch.setenv("ARENA_LINK", link)
    assert read_link(link) == read_link("-") == ("https://club.example/cup", "0a1b")


@pytest.mark.parametrize("site", ["", "http://", "ftp://club", "http://club:99999", "http://a:b"])
def test_a_refusal_does_not_repeat_the_secret(site):
    with pytest.raises(ArenaError, match="no private link") as refusal:
        read_link(f"{site}/team/f00d")
    assert "f00d" not in str(refusal.value)


def test_a_missing_variable_is_named(monkeypatch):
    monkeypatch.delenv("ARENA_LINK", raising=False)
    with pytest.raises(ArenaError, match="ARENA_LINK is not set"):
        read_link("-")
