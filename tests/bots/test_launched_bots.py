"""Bots that the arena starts itself."""

import json
import signal
import sys

import psutil
import pytest

from arena.system.monitoring import MAX_LOG_BYTES
from tests.support.cup import Cup, wait_until
from tests.support.raw_bot import RawBot

BOT = """
import json, os, signal, subprocess, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

def first_time(name):
    return not Path(name).exists() and not Path(name).touch()

def on_move():
    pass

{}

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not request["game"].startswith("practice-"):
            on_move()
        self.wfile.write(b'HTTP/1.0 200 OK\\r\\n\\r\\n{{"move": 0}}')

ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
# A child, and a grandchild that leaves both the tree and the process group. None heeds SIGTERM.
FAMILY = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sleeper = [sys.executable, "-c", "import time; time.sleep(300)"]
child = subprocess.Popen(sleeper)
spawn = f"import subprocess as s; print(s.Popen({sleeper}, start_new_session=True, stdout=-3).pid)"
orphan = int(subprocess.check_output([sys.executable, "-c", spawn]))
Path("pids").write_text(json.dumps([os.getpid(), child.pid, orphan]))
"""


@pytest.fixture
def cup_with(tmp_path):
    def write(code, bot=(), **settings):
        (tmp_path / "bot.py").write_text(BOT.format(code))
        bots = {"local": {"command": "$PYTHON bot.py $PORT", **dict(bot)}}
        bots["other"] = {"url": other.url, "token_env": "OTHER_TOKEN"}
        return Cup(tmp_path).write(bots, **settings)

    with RawBot() as other, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OTHER_TOKEN", "the-other-teams-token")
        yield write


def log_of(cup):
    (log,) = (cup.folder / "cup.arena.logs").iterdir()
    return log


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_it_gets_its_port_and_its_own_token_only(cup_with, monkeypatch):
    monkeypatch.setenv("A_COPY", "Bearer the-other-teams-token")
    monkeypatch.setenv("BOT_TOKEN", "stray")
    cup = cup_with("print(json.dumps([sys.argv[1], dict(os.environ)]))", bot={"token": "mine"})
    cup.run()
    port, environment = json.loads(log_of(cup).read_text().splitlines()[1])
    assert (environment["PORT"], environment["BOT_TOKEN"]) == (port, "mine")
    assert "the-other-teams-token" not in str(environment)


@pytest.mark.slow
def test_its_log_is_capped_and_keeps_the_end(cup_with):
    cup = cup_with("print('noise ' * 900_000); print('the last words')")
    cup.run()
    assert log_of(cup).stat().st_size <= MAX_LOG_BYTES
    assert "the last words" in log_of(cup).read_text()


def test_a_crash_costs_only_the_open_games(cup_with):
    crash = "def on_move(): first_time('crashed') and os._exit(1)"
    cup = cup_with(crash, games=12, seed="long games")  # some deals end before a third strike
    cup.run()
    assert 1 <= cup.row("local")["forfeits"] <= 2
    assert cup.board["finished"]


@pytest.mark.slow
def test_a_hung_process_is_restarted(cup_with):
    hang = "def on_move(): first_time('hung') and os.kill(os.getpid(), signal.SIGSTOP)"
    cup = cup_with(hang, games=6, limits={"move_ms": 300, "bank_ms": 300, "strikes": 1})
    cup.run()
    assert 1 <= cup.row("local")["forfeits"] < 6


@pytest.mark.slow
def test_the_end_of_the_log_is_shown_when_it_will_not_start(cup_with):
    result = cup_with("print('\\x1b[2Jhello'); import no_such_module").run(expect=3)
    assert "local is absent" in result.stderr
    assert result.stderr.count("No module named 'no_such_module'") == 1
    assert "\\x1b[2Jhello" in result.stderr


def test_a_missing_program_is_named(cup_with):
    result = cup_with("", bot={"command": "no-such-program --fast"}).run(expect=3)
    assert "cannot run no-such-program" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
def test_an_orphan_with_no_trace_of_its_origin_ends_and_no_zombie_stays(cup_with):
    cup = cup_with(
        """
def orphan(seconds):
    line = f"env -i setsid sleep {seconds} > /dev/null 2>&1 & echo $!"
    return int(subprocess.check_output(line, shell=True))
Path("pid").write_text(str(orphan(120)))
brief = orphan(0)
while Path(f"/proc/{brief}").exists():  # the bot starts only once that one is reaped
    time.sleep(0.01)
"""
    )
    cup.run()
    assert not alive(int((cup.folder / "pid").read_text()))


@pytest.mark.skipif(sys.platform == "win32", reason="these signals are POSIX's")
@pytest.mark.parametrize("ending", [None, "SIGINT", "SIGTERM", "SIGKILL"])
@pytest.mark.slow
def test_the_whole_tree_ends_with_the_run(cup_with, ending):
    cup = cup_with(FAMILY, games=100_000 if ending else 2)
    with cup.start() as run:
        try:
            wait_until(cup.count)
            family = [*json.loads((cup.folder / "pids").read_text())]
            if ending:
                family += [child.pid for child in psutil.Process(run.pid).children(recursive=True)]
                run.send_signal(getattr(signal, ending))
            _, errors = run.communicate()
        finally:
            run.kill()
    if ending == "SIGKILL":
        wait_until(lambda: not any(map(alive, family)))
    else:
        assert run.returncode == (130 if ending else 0), errors
        assert not any(map(alive, family))
        assert "Traceback" not in errors
        assert cup.board["seeds"][0]["seed"]
