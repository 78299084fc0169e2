"""Whatever a file holds, reading it gives a result or one harmless line of refusal."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.bots.entrant import Hosted, Launched
from arena.config.bots import read_bot_folder
from arena.config.model import Tournament
from arena.config.schema import TournamentFile
from arena.config.tournament_file import read_tournament
from arena.config.values import check_name, check_token, check_url, split_command
from arena.rules.variants import SETTINGS
from arena.system.errors import ArenaError
from tests.support.strategies import seeded

ROSTER = 'Cup\nTeam name;Bot URL;token\n"Zoë; Co";http://[::1]:80/a;t\nOwls;https://o.example;\n'
BOT = 'name = "Otters"\ncommand = "node \'my bot.js\'"\nconcurrency = 2\n'
TABLES = {
    "": {"roster": '"teams.csv"', "variants": '["mine"]'},
    "[variant.mine]": {"base": '"short"'},
    "[limits]": {},
    "[registration]": {},
    "[[bots]]": {"name": '"Otters"', "command": '"./bot"'},
}
KEYS = {
    "": TournamentFile.__struct_fields__,
    "[variant.mine]": ("base", *SETTINGS),
    "[limits]": ("move_ms", "bank_ms", "strikes", "startup_s"),
    "[registration]": ("join_code", "join_code_env", "allow_networks", "max_teams", "teams_file"),
    "[[bots]]": ("name", "url", "command", "sample", "cwd", "token", "token_env", "concurrency"),
}

# No "/", "\" or "~": as a path, such text stays near the test's folder.
texts = st.text(st.characters(exclude_characters="/\\~", codec="utf-8"), max_size=12)
texts |= st.sampled_from(["x" * 5000, "\0", "[", "*", ".", "\x1b[2J", "classic", "http://a"])
values = st.recursive(
    texts.map(lambda text: json.dumps(text, ensure_ascii=False))
    | (st.integers(0, 12) | st.integers()).map(str)
    | st.floats().map(str)
    | st.sampled_from(["true", "2026-12-25", "10:00:00", "{}", "0x" + "f" * 4000]),
    lambda inner: inner.map("[{}]".format) | inner.map("{{ a = {} }}".format),
    max_leaves=2,
)


def tournament_file(table=None, key=None, value=None):
    lines = []
    for header, settings in TABLES.items():
        changed = settings | {key: value} if header == table else settings
        lines += [header, *(f"{name} = {text}" for name, text in changed.items())]
    return "\n".join(lines)


@st.composite
def contents(draw, sound_text):
    """Arbitrary bytes or text, or a sound file with some of either spliced in."""
    data = sound_text.encode(draw(st.sampled_from(["utf-8", "utf-8", "cp1252", "utf-16"])))
    junk = st.binary(max_size=20) | st.text().map(str.encode) | st.text('",;\n\r[=').map(str.encode)
    if draw(st.integers(0, 3)) == 3:
        return draw(junk)
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(junk) + data[start + draw(st.integers(0, 5)) :]


def outcome(read, argument):
    try:
        return type(read(argument))
    except ArenaError as error:
        assert "\n" not in str(error) and "\x1b" not in str(error)
        assert len(str(error)) < 1000
        return ArenaError


@pytest.mark.parametrize(
    ("name", "strategy"),
    [
        ("cup.toml", contents(tournament_file())),
        ("teams.csv", contents(ROSTER)),
        *(
            ("cup.toml", st.builds(tournament_file, st.just(table), st.sampled_from(keys), values))
            for table, keys in KEYS.items()
        ),
    ],
    ids=["file", "roster", "top", "variant", "limits", "registration", "bots"],
)
@pytest.mark.slow
def test_a_tournaments_files(folder, name, strategy):
    folder.write("teams.csv", ROSTER)
    cup = folder.write("cup.toml", tournament_file())
    assert outcome(read_tournament, cup) is Tournament

    @seeded(200)
    @given(strategy)
    def read(content):
        folder.write(name, content)
        assert outcome(read_tournament, cup) in (Tournament, ArenaError)

    read()


def test_a_bot_toml(folder):
    @seeded(200)
    @given(contents(BOT))
    def read(content):
        folder.write("bot.toml", content)
        assert outcome(read_bot_folder, folder.path) in (Hosted, Launched, ArenaError)

    read()


@seeded(300)
@given(
    st.sampled_from(["", "http://", "http://[", "http://a:"]), st.text(st.characters(), max_size=9)
)
def test_single_values(start, rest):
    for check in (check_name, check_url, check_token):
        assert outcome(check, start + rest) in (str, ArenaError)
    assert outcome(split_command, start + rest) in (tuple, ArenaError)
