"""`serve` and `arena bot`, over real sockets."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from arena.cli import main
from tests.support.served import FIRST_REQUEST, served

MY_BOT = """
import threading
from flask import Flask
from arena.sdk import make_app

def choose(view):
    return view.hand[99] if view.step else 0

everyone = threading.Barrier(8)
crowded = make_app(lambda view: everyone.wait(60), concurrency=8)

plain = Flask(__name__)
plain.post("/")(lambda: {"move": 1})
number = 3
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mybot.py").write_text(MY_BOT)
    (tmp_path / "broken.py").write_text("import no_such_library\n")
    return tmp_path


def arena_bot(*arguments, **options):
    return served("-m", "arena", "bot", *arguments, **options)


def test_a_sample_bot_says_hello_and_moves_and_the_flag_overrides_port():
    with arena_bot("greedy", "--port", "0", PORT="not a port") as (client, _):
        assert client.get("/").json()["version"] == "greedy 1"
        assert client.post("/", json=FIRST_REQUEST).json()["move"] in FIRST_REQUEST["legal_moves"]


def test_a_crash_is_a_500_with_a_traceback_in_the_log_and_the_bot_plays_on(folder):
    with arena_bot("mybot:choose", cwd=folder) as (client, process):
        reply = client.post("/", json=FIRST_REQUEST | {"step": 7, "game": "g\x1b[2J"})
        assert (reply.status_code, reply.text) == (500, "IndexError: list index out of range\n")
        assert client.post("/", json=FIRST_REQUEST).json() == {"move": 0}
        process.kill()
        log = process.stderr.read()
    assert "The bot failed at step 7 of game g\\x1b[2J" in log
    assert "return view.hand[99]" in log


@pytest.mark.parametrize(("name", "move"), [("mybot.py:choose", 0), ("mybot:plain", 1)])
def test_the_token_guards_functions_and_other_apps(folder, name, move):
    with arena_bot(name, cwd=folder, BOT_TOKEN="s3") as (client, _):
        assert client.get("/").status_code == 401
        assert client.post("/", json=FIRST_REQUEST).status_code == 401
        reply = client.post("/", json=FIRST_REQUEST, headers={"Authorization": "Bearer s3"})
        assert reply.json() == {"move": move}


def test_a_served_function_has_the_version_of_its_file(tmp_path):
    (tmp_path / "bot.v2.py").write_text("VERSION = 'two'\nchoose = lambda view: 0")
    with arena_bot("bot.v2.py:choose", cwd=tmp_path) as (client, _):
        assert client.get("/").json()["version"] == "two"


def test_the_advertised_concurrency_is_served_beside_many_idle_connections(folder):
    with arena_bot("mybot:crowded", cwd=folder) as (client, _), ExitStack() as stack:
        for _ in range(120):
            address = client.base_url.host, client.base_url.port
            stack.enter_context(socket.create_connection(address))
        with ThreadPoolExecutor(8) as pool:
            replies = pool.map(lambda _: client.post("/", json=FIRST_REQUEST), range(8))
        assert sorted(reply.json()["move"] for reply in replies) == [*range(8)]


@pytest.fixture
def refusal(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(*arguments, **env):
        result = CliRunner().invoke(main, ["bot", *arguments], env=env)
        assert result.exit_code == 2
        return result.stderr

    yield run
    sys.modules.pop("mybot", None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("greddy", 'Did you mean "greedy"?'),
        ("nobody:choose", 'there is no module "nobody"'),
        ("mybot:chose", 'Did you mean "choose"?'),
        ("mybot:number", "give a function that takes the view"),
        ("broken:choose", 'broken.py", line 1'),
    ],
)
def test_a_bot_that_cannot_be_served_gets_one_message(refusal, name, message):
    text = refusal(name)
    assert message in text
    assert "importlib" not in text


def test_a_bad_port_gets_one_message(refusal):
    assert 'PORT must be a port number, not "eighty"' in refusal("greedy", PORT="eighty")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is taken" in refusal("greedy", "--port", str(port))
