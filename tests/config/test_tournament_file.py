from pathlib import Path

import pytest
import trustme

from arena.bots.entrant import Hosted, Launched, Limits
from arena.config.model import Registration, check_size
from arena.config.tournament_file import read_settings, read_tournament
from arena.rules import PRESETS, custom_rules
from arena.sandbox.spec import Sandbox
from arena.system.errors import ArenaError

WHOLE = """
name = "Café Cup"
variants = ["classic", "junior-2", "four-way"]
games = 7
max_tables = 9
deals = "paired"
seed = "rehearsal"
roster = "lists/teams.csv"
bot_dirs = "submissions/*"

[variant.four-way]
base = "classic"
players = 4
stock = 15

[variant.unplayed]
base = "short"

[limits]
move_ms = 200
bank_ms = 0
strikes = 1
startup_s = 2.5

[[bots]]
name = "Otters"
url = "https://otters.example/bot"
token_env = "OTTERS_TOKEN"
concurrency = 8

[[bots]]
name = "Owls"
command = "node bot.js --port $PORT"
cwd = "lists"
"""


def test_every_key_is_read_and_paths_start_from_the_file(folder, monkeypatch):
    monkeypatch.setenv("OTTERS_TOKEN", "s3cret\n")
    folder.write("club/lists/teams.csv", "name,url\nHerons,http://h.example\n")
    folder.write("club/submissions/voles/bot.toml", 'command = ["./bot", "a b"]')
    folder.write("club/winter.toml", WHOLE)
    monkeypatch.chdir(folder.path)
    cup, club = read_tournament(Path("club/winter.toml")), folder.path / "club"
    assert (cup.path, cup.name, cup.seed) == (club / "winter.toml", "Café Cup", "rehearsal")
    assert (cup.games, cup.max_tables, cup.deals) == (7, 9, "paired")
    assert cup.limits == Limits(move_ms=200, bank_ms=0, strikes=1, startup_s=2.5)
    four_way = custom_rules("four-way", "classic", players=4, stock=15)
    assert cup.variants == (PRESETS["classic"], PRESETS["junior-2"], four_way)
    assert cup.warnings == (
        "Warning: [variant.unplayed] is not played, because variants does not list it.",
    )
    secret = {"token": "s3cret", "token_env": "OTTERS_TOKEN"}
    assert cup.bots == (
        Hosted(name="Otters", url="https://otters.example/bot", concurrency=8, **secret),
        Launched(
            name="Owls", command=("node", "bot.js", "--port", "$PORT"), cwd=f"{club / 'lists'}"
        ),
        Hosted(name="Herons", url="http://h.example"),
        Launched(
            name="voles",
            command=("./bot", "a b"),
            cwd=str(club / "submissions/voles"),
            sandbox=Sandbox(),
        ),
    )


def test_defaults(folder):
    cup = folder.read("")
    assert (cup.name, cup.variants) == ("cup", (PRESETS["classic"],))
    assert (cup.games, cup.max_tables, cup.deals, cup.seed) == (20, 200, "independent", None)
    assert cup.limits == Limits(
        move_ms=1000, bank_ms=3000, strikes=3, startup_s=60, hosted_startup_s=120
    )
    assert (cup.ca_pem, cup.registration) == (None, None)


@pytest.mark.parametrize(("written", "seed"), [("0", "0"), ("-1_2", "-12"), ('" a"', " a")])
def test_a_seed_becomes_text(folder, written, seed):
    assert folder.read(f"seed = {written}").seed == seed


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_saved_by_notepad_reads_the_same(folder, encoding, line_end):
    expected = folder.read('name = "Café “Zoë” – 5 €"')
    text = expected.path.read_text("utf-8").replace("\n", line_end)
    assert read_tournament(folder.write("cup.toml", text.encode(encoding))) == expected


def test_a_whole_number_may_have_a_decimal_point(folder):
    assert repr(folder.read("games = 20.0").games) == "20"


def test_choices_may_be_spelt_in_any_case(folder):
    cup = folder.read("""
        variants = ["Classic", "Junior 2", "MINE"]
        deals = "Paired"
        variant.Mine = { base = "Short", style = "Discard_All" }""")
    assert [rules.name for rules in cup.variants] == ["classic", "junior-2", "Mine"]
    assert (cup.deals, cup.variants[2].style) == ("paired", "discard-all")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("gmaes = 3", 'unknown key "gmaes". Did you mean "games"?'),
        ("[limit]", 'Did you mean "limits"?'),
        ("[limits]\nmove_s = 1", '[limits]: unknown key "move_s". Did you mean "move_ms"?'),
        ("[limits]\ngames = 3", "move it above the first [table]"),
        ("move_ms = 3", "belongs under a line [limits]"),
        ("limits = 3", "[limits]: this must be a table"),
        ('games = "20"', "games must be a whole number, not text. Write it without quotes"),
        ("games = true", "games must be a whole number"),
        ("games = 0", "games must be at least 1"),
        ("max_tables = 0", "max_tables must be at least 1"),
        ("limits.move_ms = 0.5", "move_ms must be a whole number"),
        ("limits.strikes = 0", "strikes must be at least 1"),
        ("limits.startup_s = nan", "startup_s must be at least 0"),
        ("limits.startup_s = inf", "startup_s is over the limit"),
        ('deals = "pairs"', 'Did you mean "paired"?'),
        ("seed = 2026-12-25", "seed must be text in quotes, not a date"),
        ('seed = ""', "seed is empty"),
        ('variants = ["clasic"]', 'Did you mean "classic"?'),
        ('variants = ["classic, short"]', "its own quotes"),
        ('variants = ["classic", "Classic"]', "listed twice"),
        ("variants = []", "the list is empty"),
        ('variant = "short"', 'variants = ["classic"]'),
        ('[variant.Classic]\nbase = "short"', "a preset has this name"),
        ("[variant.mine]\nstock = 3", "[variant.mine]: base is missing"),
        ('[variant.mine]\nbase = "short"\nstok = 3', 'Did you mean "stock"?'),
        (
            '[variant.mine]\nbase = "short"\nplayers = 7',
            "[variant.mine]: players must be at most 6",
        ),
        ('[variant.mine]\nbase = "short"\nmust_play = "no"', "must_play must be true or false"),
        ('[variant.mine]\nbase = "short"\ncopies = 99', "limit is 1,000 cards"),
        (f'name = "{"x" * 65}"', "limit is 64 characters"),
        ('roster = "nope.csv"', "nope.csv: there is no such file"),
        ('roster = "."', "this is a folder"),
        ('roster_encoding = "ANSI 7"', 'roster_encoding: "ANSI 7" is unknown. Name one like'),
        ("[limits]\nmax_teams = 3", "belongs under a line [registration]"),
        (r'roster = "lists\teams.csv"', "a backslash starts an escape"),
    ],
)
def test_a_bad_value_is_refused_with_its_key_and_the_fix(folder, text, complaint):
    assert complaint in folder.refusal(text)


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("token = “s3cret”", "straight quotes"),
        ("token = s3cret", "Put text in quotes"),
        ("token: s3cret", "with = and no colon"),
        ('token\u00a0= "s3cret"', "no-break"),
        ('token = "s3cret', "Check the quotes"),
        (r'cwd = "C:\Users\s3cret"', "a backslash starts an escape"),
        ("must_play = True", "lower case"),
        ("move_ms = 1,000", "plain number"),
        ("move_ms = 500ms", "plain number"),
        ("games =", "Give the key a value"),
        ("// s3cret", "Start a comment with #"),
        ('name = "again"', "each key and [table] once"),
    ],
)
def test_broken_toml_is_refused_with_its_line_number_but_not_the_line(folder, line, fix):
    message = folder.refusal(f'name = "Cup"\n{line}\n')
    assert "line 2 " in message and fix in message
    assert "s3cret" not in message


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("#" * 2**20, "limit of 1 MiB"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("a" + ".a" * 400_000 + " = 1", "over 64 dots"),
        ("games = " + "9" * 5000, "thousands of digits"),
        ("games = 0x" + "f" * 5000, "limit of 10 million"),
        ("seed = 0x" + "f" * 5000, "seed must be text"),
    ],
    ids=["size", "nesting", "dots", "digits", "hex", "seed"],
)
def test_absurd_files_are_refused(folder, text, complaint):
    assert complaint in folder.refusal(text)


def bots(count, seats=2):
    entries = "".join(f'[[bots]]\nname = "b{n}"\nsample = "random"\n' for n in range(count - 2))
    return f'variants = "wide"\n[variant.wide]\nbase = "short"\nplayers = {seats}\n{entries}'


class TestSize:
    def test_fewer_bots_than_seats(self, folder):
        assert '"wide" has 4 seats, and the tournament has 3 bots' in folder.refusal(bots(3, 4))

    def test_with_registration_the_seats_are_checked_later(self, folder):
        cup = folder.read("[registration]", house_bots=False)
        with pytest.raises(ArenaError, match="wait for more teams"):
            check_size(cup)

    def test_a_thousand_bots(self, folder):
        assert len(folder.read(bots(1000)).bots) == 1000
        folder.write("teams.csv", "name,url\nOne more,http://one.example")
        assert "limit is 1,000 bots" in folder.refusal('roster = "teams.csv"\n' + bots(1000))

    def test_ten_million_games_with_every_pair_meeting(self, folder):
        check_size(folder.read("max_tables = 1\ngames = 1_000_000\n" + bots(5)))
        message = folder.refusal("max_tables = 1\ngames = 1_000_001\n" + bots(5))
        assert "10,000,020 games, and the limit is 10 million" in message

    def test_wider_tables_count_only_up_to_max_tables(self, folder):
        check_size(folder.read(bots(200, 6)))
        assert "24,000,000 games" in folder.refusal("max_tables = 1_000_000\n" + bots(200, 6))


class TestRegistration:
    def test_an_empty_table_opens_it(self, folder):
        expected = Registration(teams_path=folder.path / "cup.teams.db")
        assert folder.read("[registration]").registration == expected

    def test_every_key(self, folder):
        cup = folder.read("""[registration]
            join_code = "open sesame"
            allow_networks = ["192.168.1.7/24", "::1"]
            max_teams = 12
            teams_file = "../club.teams.db" """)
        assert cup.registration == Registration(
            teams_path=folder.path.parent / "club.teams.db",
            join_code="open sesame",
            allow_networks=("192.168.1.0/24", "::1/128"),
            max_teams=12,
        )

    def test_the_join_code_may_come_from_the_environment(self, folder, monkeypatch):
        text = 'registration.join_code_env = "CUP_JOIN_CODE"'
        unset = folder.read(text).registration
        assert (unset.join_code, unset.join_code_env) == (None, "CUP_JOIN_CODE")
        monkeypatch.setenv("CUP_JOIN_CODE", "sesame")
        assert folder.read(text).registration.join_code == "sesame"

    @pytest.mark.parametrize(
        ("text", "complaint"),
        [
            ('allow_networks = ["192.168.1.*"]', "is no network"),
            ('join_code = "a"\njoin_code_env = "B"', "Keep only one"),
            ("max_teams = 1001", "limit of 1,000"),
            ('teams_file = "cup.arena.db"', "a file of their own"),
        ],
    )
    def test_refusals(self, folder, text, complaint):
        assert complaint in folder.refusal(f"[registration]\n{text}")


class TestCaFile:
    def test_its_certificates_reach_every_bot_and_a_private_key_does_not(self, folder):
        authority = trustme.CA()
        folder.write("ca.pem", authority.private_key_pem.bytes() + authority.cert_pem.bytes())
        folder.write("teams.csv", "name,url\nOtters,https://o.example\nOwls,https://w.example")
        cup = folder.read('ca_file = "ca.pem"\nroster = "teams.csv"', house_bots=False)
        assert {cup.ca_pem, *(bot.ca_pem for bot in cup.bots)} == {
            authority.cert_pem.bytes().decode()
        }

    @pytest.mark.parametrize(
        "content", ["", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"]
    )
    def test_a_file_without_a_valid_certificate_is_refused(self, folder, content):
        folder.write("ca.pem", content)
        assert "no valid certificate" in folder.refusal('ca_file = "ca.pem"')


def test_the_settings_can_be_read_without_the_roster_and_bot_folders(tmp_path):
    path = tmp_path / "cup.toml"
    path.write_text('roster = "private.csv"\nbot_dirs = "gone/*"\n[limits]\nmove_ms = 250\n')
    assert read_settings(path).limits.move_ms == 250
