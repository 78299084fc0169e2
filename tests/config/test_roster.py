import csv
import io
import unicodedata

import pytest

HEADER = ("name", "url", "token")
BOTS = [
    ("Café Zoë", "https://zoe.example/bot?a=1,2;3", "0042"),
    ('Müller, "Night"; Owls', "http://192.168.1.20:8000/", None),
]
OTTERS = ("Otters", "http://otters.example", None)


def table(rows, separator=",", line_end="\r\n", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end, **options).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_any_separator_and_line_end(folder, separator, line_end):
    assert folder.roster(table([HEADER, *BOTS], separator, line_end)) == BOTS


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"]
)
def test_any_usual_encoding(folder, encoding):
    assert folder.roster(table([HEADER, *BOTS], quoting=csv.QUOTE_ALL).encode(encoding)) == BOTS


@pytest.mark.parametrize(
    "name",
    [
        "Šimon’s Œufs",
        "Ação ¡Olé!",
        "Þórður™",
        "Größe «10°»",
        "ÅSA – £5…",
        "ŠKODA",
        "Hélène",
        "Otters’ Club",
        "Niccolò",
        "Cañón",
        "Ýr",
        "Bøje",
        "Niccolò Trotta",
        "Moisés Nuñez",
        "Équipe à moi",
    ],
)
def test_western_names_from_windows_are_not_taken_for_garble(folder, name):
    rows = [("name", "url"), (name, OTTERS[1]), ("Herons", "https://herons.example/bot")]
    assert folder.roster(table(rows).encode("cp1252"))[0][0] == name


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Выдры", "cp1251"),
        ("カワウソ", "shift-jis"),
        ("水獭队", "GBK"),
        ("Łukasz Dvořák", "Windows-1250"),
        ("Şahin Yıldız", "cp1254"),
        ("Café Zoë", "Mac Roman"),
        ("Café Zoë", "cp1252"),
    ],
)
def test_a_key_names_the_code_page_and_does_no_harm_to_unicode(folder, name, encoding):
    for saved_as in (encoding, "utf-8", "utf-16"):
        folder.write("teams.csv", f"name,url\n{name},http://o.example".encode(saved_as))
        cup = folder.read(f'roster = "teams.csv"\nroster_encoding = "{encoding}"')
        assert (cup.bots[2].name, cup.warnings) == (name, ())


@pytest.mark.parametrize(
    ("names", "encoding", "assumed"),
    [
        (["Björnar", "Möwen", "Görans lag"], "cp1252", "Windows-1252"),
        (["Βίδρες", "Κουκουβάγιες"], "cp1253", "Windows-1253"),
        (["수달", "부엉이 팀"], "cp949", "Cp949"),
        (["水獭队", "猫头鹰队"], "gbk", "Gb18030"),
        (["Выдры", "Ночные совы"], "cp1251", "Windows-1251"),
        (["カワウソ", "ふくろう"], "cp932", "Cp932"),
    ],
)
def test_the_code_page_of_each_script_is_read_and_named(folder, names, encoding, assumed):
    rows = [("name", "url"), *((name, "http://o.example") for name in names)]
    folder.write("teams.csv", table(rows).encode(encoding))
    cup = folder.read('roster = "teams.csv"')
    assert [bot.name for bot in cup.bots[2:]] == names
    assert f'so {assumed} was assumed. It gives "{names[0]}", "{names[1]}"' in cup.warnings[0]


def test_another_latin_code_page_is_not_guessed_and_the_warning_shows_the_names(folder):
    rows = [("name", "url"), ("Dvořák", OTTERS[1]), ("Herons", "https://herons.example/bot")]
    folder.write("teams.csv", table(rows).encode("cp1250"))
    (warning,) = folder.read('roster = "teams.csv"').warnings
    assert 'It gives "Dvoøák"' in warning and 'roster_encoding = "cp1250"' in warning


def test_text_that_is_not_unicode_gets_one_warning_for_each_file(folder):
    folder.write("teams.csv", table([HEADER, *BOTS]).encode("cp1252"))
    folder.write("in/a/bot.toml", 'name = "Möwen"\ncommand = "./bot"'.encode("cp1252"))
    roster, bot_file = folder.read('roster = "teams.csv"\nbot_dirs = "in/*"').warnings
    assert "teams.csv is not Unicode, so Windows-1252 was assumed" in roster
    assert "roster_encoding" in roster
    assert "bot.toml is not Unicode" in bot_file and 'It gives "Möwen"' in bot_file
    assert bot_file.endswith("Save it as UTF-8.")


@pytest.mark.parametrize("name", ["Zoë", "🦦", "Otters"])
def test_utf8_is_read_however_late_it_shows(folder, name):
    folder.write("teams.csv", "url,name\n" + "# a note\n" * 50_000 + f"http://o.example,{name}")
    cup = folder.read('roster = "teams.csv"')
    assert (cup.bots[2].name, cup.warnings) == (name, ())


def test_bytes_that_do_not_decode_are_refused_with_their_line(folder):
    folder.write("teams.csv", "name,url\nカワウソ,http://o.example".encode("shift-jis"))
    message = folder.refusal('roster = "teams.csv"\nroster_encoding = "cp1252"')
    assert "line 2: the WINDOWS-1252 text is damaged, or is in another encoding" in message
    assert "CSV UTF-8" in message and "roster_encoding" in message


def test_exports_that_were_joined(folder):
    first, second = (table([HEADER, bot]) for bot in BOTS)
    assert folder.roster(first.encode("utf-8-sig") + second.encode("utf-8-sig")) == BOTS
    assert "line 3: " in folder.roster_refusal(first.encode("cp1252") + second.encode("utf-8-sig"))


@pytest.mark.parametrize(
    "header",
    [
        ("NAME", " Url ", "Token"),
        ("Team name", "Bot URL", "Bot token (optional)"),
        ("team_name", "bot_url", "auth_token"),
        ("TeamName", "BotURL", "BearerToken"),
        ("Team", "Endpoint", "API token"),
        ("Bot", "Link", "Token, if any"),
        ("What is your team's name? *", "Bot URL (https://...)", "Token\n(keep it secret)"),
        ("Name of your bot", "Your bot’s address", "token"),
    ],
)
def test_headings_as_people_word_them(folder, header):
    assert folder.roster(table([header, *BOTS])) == BOTS


def test_a_sign_up_form_with_many_other_columns(folder):
    others = ["Timestamp", "Email address", "Your name", "Team captain name", "GitHub URL"]
    others += ["GitHub token", "Team size", "Notes"]
    filler = ["2026-01-02", "a@b.example", "x", "y", "https://git.example", "z", "3", 'a,\n"b"']
    rows = [[*others, "Bot URL", "Team name"], [*filler, OTTERS[1], OTTERS[0]]]
    assert folder.roster(table(rows)) == [OTTERS]


@pytest.mark.parametrize(
    "text",
    [
        "Winter Cup, round 1\n\nname;url\nOtters;http://otters.example\n",
        "Team names, bot URLs\nname;url\nOtters;http://otters.example",
        "Sign up at https://club.example,\nname,url\nOtters,http://otters.example",
        "Form:,https://club.example\nname,url\nOtters,http://otters.example",
        "name;url;note\nOtters;http://otters.example;our bot name, url\n",
        "sep=;\nname;url\nOtters;http://otters.example",
        ",,,\n,name,url,\n,,,\n,Otters,http://otters.example,a note\n,,,\n\n\x1a",
        'name , url , token\n  "Otters" ,\u00a0http://otters.example\u200b \n',
        "name,url,paid\nOtters,http://otters.example,TRUE\n,,FALSE\n",
        "name,url\n# not yet confirmed\nOtters,http://otters.example,,\n",
        "| name | url |\n|---|---|\n| Otters | http://otters.example |\n",
    ],
)
def test_titles_blank_rows_and_stray_spaces(folder, text):
    assert folder.roster(text) == [OTTERS]


def test_a_name_is_the_same_however_its_accents_and_spaces_were_saved(folder):
    name = unicodedata.normalize("NFD", "Café \u00a0Zoë")
    assert folder.roster(f"name,url\n{name},http://o.example")[0][0] == "Café Zoë"


def test_a_bot_that_sounds_like_a_heading_is_a_bot(folder):
    bots = [("Team Name", "http://bot/url", None), ("#1", "http://url", "token")]
    assert folder.roster(table([HEADER, *bots])) == bots


def test_a_roster_may_have_no_bots_yet(folder):
    assert folder.roster("name,url\n") == []


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", 'no line has the headings "name" and "url"'),
        ("Otters,http://o.example", "Put a line such as name,url,token"),
        ("\nTeam name,Bot name,URL", 'line 2: the columns "Team name" and "Bot name" could both'),
        ("name,url,Bot URL", "could both be the bot's url"),
        ("Auks,http://a\nname,url\nOwls,http://o", "line 1: this looks like a bot, but is above"),
        ("name,url,token_env", "cannot name environment variables"),
        ("name,url\n\nOtters,\n", "line 3: the row has no URL"),
        ("name,url\n,http://o.example", "line 2: the name is empty"),
        ('name,url,x\nA,http://a,"1\n2"\nB,b.example/s3cret', "line 4: the URL must start with"),
        ("name,url\nOtters,http://o.example/?a=1,s3cret", "line 2: the row has more cells"),
        ("name,url\nOtters;http://o.example/s3cret", "line 2: the row has no URL"),
        ("name,url\n# Otters,http://o.example", "line 2: a roster cannot comment out a bot"),
        ("name,url,token\nOtters,http://o.example,1.23457E+15", "rounded the token"),
        ('name,url,x\nA,http://a,"oops\nB,http://b,\n', 'line 2: a cell starts with a "'),
        ('name,url\n"A,http://s3cret\n"B,http://b\n', 'line 2: a " in the name'),
        (
            "name,url\nOwls,http://a\nOWLS,http://b",
            'teams.csv line 2 and "OWLS" in teams.csv line 3',
        ),
        (b"PK\x03\x04\x14\x00", "this is a workbook"),
        (b"\xff\xfen\x00a", "UTF-16 text is damaged"),
        pytest.param("name,url\n" + "a,http://a\n" * 1001, "limit is 1,000 bots", id="bots"),
        ("Name,Team,URL", 'as in roster_name_column = "Team"'),
        ("Email,Team rep name,Team,URL", "could both be the bot's name"),
        pytest.param("," * 900_000, "line 1 is over the limit", id="commas"),
        pytest.param("a," * 1001, "limit of 1,000 columns", id="columns"),
        pytest.param("name,url" + "\n" * 2**20, "limit of 1 MiB", id="size"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_line(folder, content, complaint):
    message = folder.roster_refusal(content)
    assert complaint in message and "teams.csv" in message
    assert "s3cret" not in message


FORM = ["ID", "Start time", "Completion time", "Email", "Name"]
RESPONSE = ["1", "1/2/26 9:00", "1/2/26 9:01", "a@b.example", "A respondent"]


@pytest.mark.parametrize("heading", ["Team", "Team name", "Bot", "Which team are you on?"])
def test_a_respondents_name_never_wins_over_a_teams(folder, heading):
    rows = [[*FORM, "Team owner name", heading, "Bot URL"], [*RESPONSE, "An owner", *OTTERS[:2]]]
    assert folder.roster(table(rows)) == [OTTERS]


def test_names_that_seem_to_be_peoples_are_refused_until_the_file_names_a_column(folder):
    folder.write("teams.csv", table([[*FORM, "Mannschaft", "URL"], [*RESPONSE, *OTTERS[:2]]]))
    message = folder.refusal('roster = "teams.csv"')
    assert """the column "Name" seems to hold people's names""" in message
    assert '"Mannschaft"' in message and "A respondent" not in message
    for heading, name in (("mannschaft", "Otters"), ("Name", "A respondent")):
        cup = folder.read(f'roster = "teams.csv"\nroster_name_column = "{heading}"')
        assert (cup.bots[2].name, cup.warnings) == (name, ())
    assert 'headings "Squad" and' in folder.refusal(
        'roster="teams.csv"\nroster_name_column="Squad"'
    )


@pytest.mark.parametrize("mark", ["Timestamp", "Email Address", "Zeitstempel", "Submitted At"])
def test_a_forms_plain_name_column_is_refused(folder, mark):
    folder.write("teams.csv", f"{mark},Name,Group,URL\nx,A Person,Otters,http://o.example")
    assert "roster_name_column" in folder.refusal('roster = "teams.csv"')
