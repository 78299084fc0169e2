import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arena.config.values import check_name, check_token, check_url, preset_named, split_command
from arena.rules import PRESETS
from arena.system.errors import ArenaError
from arena.system.text import name_key
from tests.support.strategies import seeded


@pytest.mark.parametrize("name", ["<b>|=1+1", "../x", "\x1b[31mred", "水獭 🦦", "獭" * 64])
def test_a_name_is_any_text(name):
    assert check_name(f" {name}\u00a0") == name


@pytest.mark.parametrize("name", ["", " \u200d ", "x" * 65, "a\0b", "a\udcffb"])
def test_but_not_an_empty_long_or_broken_one(name):
    with pytest.raises(ArenaError, match="the name"):
        check_name(name)


@pytest.mark.parametrize(
    "twin", ["CAFÉ STRASSE", "Cafe\u0301 Straße", "Café \u00a0Stra\u200bße", "Ｃafé Straße"]
)
def test_names_that_look_alike_have_one_key(twin):
    assert name_key(twin) == name_key("Café Straße") != name_key("Cafe Straße")


@pytest.mark.parametrize(
    "url",
    [
        "http://localhost:8000",
        "HTTPS://Otters.Example/Bot/?a=%20&b",
        "http://[::1]:8000/",
        "http://192.168.1.20/",
        "http://my_bot:80",
        "https://bücher.example/ü",
    ],
)
def test_a_url_is_kept_exactly(url):
    assert check_url(f" {url}\u200b\n") == url


@pytest.mark.parametrize(
    "start",
    [
        *(
            "otters.example",
            "ftp://otters.example",
            "file://",
            "http://",
            "http://https://o.example",
        ),
        *("http://o.example:x", "http://o.example:0", "http://o.example:65536", "http://[::1"),
        *("http://o..example", "http://o,example", "http://999.1.1.1", "http://xn--a.example"),
        *("http://o.example/a b", "http://o.example/\r\nX: y", "http://o.example/" + "x" * 4096),
    ],
    ids=lambda start: start[:30],
)
def test_a_bad_url_is_refused_and_not_shown(start):
    with pytest.raises(ArenaError, match="the URL") as caught:
        check_url(f"{start}/s3cret")
    assert "s3cret" not in str(caught.value)


def test_a_token_loses_only_the_spaces_around_it():
    assert check_token(" a-B_0/+= x\r\n") == "a-B_0/+= x"


@pytest.mark.parametrize("rest", ["\r\nX: y", "é", pytest.param("x" * 4096, id="long")])
def test_a_token_that_fits_no_header_is_refused_and_not_shown(rest):
    with pytest.raises(ArenaError, match="the token") as caught:
        check_token(f"s3cret{rest}")
    assert "s3cret" not in str(caught.value)


def test_a_token_pasted_with_its_scheme_is_refused():
    with pytest.raises(ArenaError, match="Give the token alone"):
        check_token("Bearer abc")


def test_presets_by_name():
    assert preset_named(" Junior_96") is PRESETS["junior-96"]
    with pytest.raises(ArenaError, match='Did you mean "short"'):
        preset_named("shrot")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("  node  bot.js --port=$PORT\n", ["node", "bot.js", "--port=$PORT"]),
        (r"C:\Python311\python.exe .\bot.py", [r"C:\Python311\python.exe", r".\bot.py"]),
        (r'"C:\Program Files\node.exe" \\nas\b', [r"C:\Program Files\node.exe", r"\\nas\b"]),
        (r'python -c "print(\"hi\")"', ["python", "-c", 'print("hi")']),
        ("sh -c 'make && ./bot > log'", ["sh", "-c", "make && ./bot > log"]),
        ("""bot --name="a b"'c' '' #1 *""", ["bot", "--name=a bc", "", "#1", "*"]),
        ("java -cp a.jar;b.jar Bot x?a=1&b=2", ["java", "-cp", "a.jar;b.jar", "Bot", "x?a=1&b=2"]),
    ],
)
def test_a_command_is_split_into_words(text, words):
    assert split_command(text) == tuple(words)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        *(
            (f"./bot {operator} x", "needs a shell")
            for operator in ("&&", "||", "|", ";", "&", ">", "2>>", "<", "$(date)", "`date`")
        ),
        ("make&&./bot", '"&&", which needs a shell'),
        ("cd otters; ./bot", '";", which needs a shell'),
        ("DEBUG=1 node bot.js", "write: env DEBUG="),
        ("node 'bot.js", "never closed"),
        ('node a"b', "never closed"),
        ("python .\test.py", "backslash"),
        ('python ".\bot.py"', "backslash"),
        ("make\n./bot", "line break"),
        ("  ", "empty"),
    ],
)
def test_what_needs_a_shell_or_is_broken_is_explained(text, complaint):
    with pytest.raises(ArenaError, match=complaint):
        split_command(text)


@seeded(150)
@given(st.lists(st.text("ab '\"\\$&|;é\n\t", max_size=6), max_size=4))
def test_words_quoted_for_a_posix_shell_come_back(words):
    assert split_command(shlex.join(["bot", *words])) == ("bot", *words)
