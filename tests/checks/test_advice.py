"""Advice follows the cause, whichever step or command meets it."""

import json
import socket
import sys
import threading

import numpy as np
import pytest

from arena.bots import waking
from arena.bots.entrant import Hosted, Launched, Limits
from arena.bots.supervisor import supervising
from arena.checks.arguments import read_conditions
from arena.checks.probes import PROBES
from arena.sdk import make_app
from tests.support.checked import PATIENT, TINY, check, first_move, scripted, step_of
from tests.support.cup import Cup, arena
from tests.support.raw_bot import RawBot, http

posix = pytest.mark.skipif(sys.platform == "win32", reason="scripts start otherwise on Windows")
MISSING_FIELD = b'{"detail": [{"loc": ["body", "cards"], "msg": "Field required"}]}'
FOR_A_DAY = Limits(move_ms=20_000, startup_s=86_400)


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(waking, "_WRONG_S", 0.1)


def advice(step):
    return f"{step.detail} {step.fix}"


def presence(bot, limits=FOR_A_DAY):
    return step_of(check(bot, limits=limits), "present")


def test_a_rejected_practice_request_ends_the_check_with_the_request_and_the_reply():
    with RawBot(on_other=lambda _: http(MISSING_FIELD, "422 No")) as bot:
        step = presence(bot)
    assert (step.status, step.reply) == ("fail", MISSING_FIELD.decode())
    assert json.loads(step.request) == bot.requests[-1].json
    assert "rejected the request" in step.fix
    assert "200" not in advice(step)


@pytest.mark.parametrize("status", [404, 500, 503, 530])
@pytest.mark.usefixtures("skipped_pauses")
def test_a_check_waits_out_what_a_waking_bot_may_say(status, monkeypatch):
    monkeypatch.setattr(waking, "_LOADING_S", 600)

    def wakes(_):
        return http(status="200 OK" if len(bot.requests) > 8 else f"{status} Not yet")

    with RawBot(on_other=wakes) as bot:
        assert presence(bot).status == "pass"


@pytest.mark.usefixtures("skipped_pauses")
def test_a_run_waits_out_even_a_wrong_answer(tmp_path):
    def mended(_):
        return http(status="200 OK" if len(bot.requests) > 8 else "422 No")

    with RawBot(on_other=mended) as bot, RawBot() as other:
        Cup(tmp_path).write({"Otters": bot.url, "Voles": other.url}).run()


@pytest.mark.usefixtures("skipped_pauses")
def test_an_absence_is_kept_in_private_until_the_bot_is_back(tmp_path):
    def rejects(request):
        echo = f"{request.target} {request.headers['authorization']} ".encode()
        return http(echo + MISSING_FIELD, "422 No")

    with RawBot(on_other=rejects) as bot, RawBot() as other:
        bots = {"Otters": {"url": f"{bot.url}hidden", "token": "swordfish"}, "Voles": other.url}
        cup = Cup(tmp_path).write(bots, limits={"startup_s": 30})
        assert "rejected the request" in cup.run(expect=3).stderr
        listed = arena("faults", cup.path).output
        for part in ("Otters: absent", "rejected the request", "[path] Bearer [token]", '"cards"'):
            assert part in listed
        assert "Otters" not in arena("faults", cup.path, "--bot", "Voles").output
        published = b"".join(each.read_bytes() for each in cup.out.rglob("*") if each.is_file())
        assert b"Field required" not in published and b"rejected the" not in published
        bot.on_other = other.on_other
        cup.write(bots).run()
    assert arena("faults", cup.path).output == "No faults.\n"


@pytest.mark.parametrize(
    "reply",
    [
        http(b"error code: 1033", "530 Tunnel"),
        http(b"", "522 Late"),
        http(b"", "511 Password"),
        http(b"", "302 Found", b"Location: https://host.example/?back=hidden\r\n"),
        http(b"", "307 Elsewhere", b"Location: /login?back=hidden\r\n"),
    ],
)
def test_the_host_is_in_the_way(reply):
    with RawBot(lambda r: reply if "added_later" in r.json else http()) as bot:
        step = step_of(check(bot), "unknown-field")
    assert "the host is in the way" in step.detail
    for misleading in ("status 200", "use that URL", "hidden", "Ignore fields"):
        assert misleading not in advice(step)


def sdk_reply(request, choice):
    response = make_app(lambda _: choice, token="").test_client().post("/", json=request)
    return response.status_code, response.data


@pytest.mark.parametrize(
    ("reply", "words", "is_about_wilds"),
    [
        (lambda r: {"move": r["legal_moves"][:2]}, 'a plan of several as "moves"', False),
        (lambda r: r["legal_moves"][:1], "not a JSON object", False),
        (lambda r: {"moves": [0, 1]}, "must be an object", False),
        (lambda r: sdk_reply(r, np.array([0, 1])), "the bot returned array([0, 1])", False),
        (lambda r: sdk_reply(r, None), "the bot returned None", True),
        (lambda r: {}, 'neither "move" nor "moves"', True),
    ],
)
def test_only_a_bot_that_found_no_move_gets_the_hint_about_wilds(
    reply, words, is_about_wilds, monkeypatch
):
    probe = next(each for each in PROBES if each.name == "hand-of-wilds")
    monkeypatch.setattr("arena.checks.check.PROBES", [probe])
    with scripted(lambda r: reply(r) if set(r["hand"]) == {0} else first_move(r)) as bot:
        step = step_of(check(bot), probe.name)
    assert words in f"{step.detail} {step.reply}"
    assert (probe.fix in step.fix) == is_about_wilds


def test_a_bot_that_hangs_gets_advice_on_timeouts():
    released = threading.Event()

    def hangs_on_wilds(request):
        is_first = set(request["hand"]) == {0} and not released.is_set()
        return released.wait(60) and None if is_first else first_move(request)

    settings = {"limits": Limits(move_ms=1500, bank_ms=0)}
    with scripted(hangs_on_wilds) as bot, pytest.MonkeyPatch.context() as patch:
        patch.setattr("arena.referee.clock._GRACE_S", (0, 0))
        patch.setattr("arena.checks.check._MOST_SILENCES", 1)
        report = check(bot, **settings)
        released.set()
    (step,) = [each for each in report.steps if each.status == "fail"]
    assert (step.fault, "timeout" in step.fix) == ("timeout", True)
    assert not any(probe.fix in step.fix for probe in PROBES)


@posix
@pytest.mark.parametrize(
    ("command", "content", "mode", "expected"),
    [
        ("./run.sh", b"#!/bin/sh\r\nexit\r\n", 0o755, ["CRLF", "LF line ends"]),
        ("./run.sh", b"#!/usr/bin/env sh\r\nexit\r\n", 0o755, ["CRLF"]),
        ("sh run.sh", b"cd .\r\nexit\r\n", 0o644, ["CRLF"]),
        ("./run.sh", b"#!/bin/sh\n", 0o644, ["not executable", "chmod +x ./run.sh"]),
        ("run.sh", b"#!/bin/sh\n", 0o755, ["rite ./run.sh"]),
        ("run.sh", b"#!/bin/sh\r\n", 0o644, ["./run.sh", "chmod +x", "CRLF"]),
        ("./run.sh", b"exit\n", 0o755, ["#!/bin/sh"]),
        ("./run.sh", b"\xef\xbb\xbf#!/bin/sh\n", 0o755, ["byte order mark"]),
        ("./run.sh", b"#!/usr/bin/env no-such-shell\n", 0o755, ["needs no-such-shell"]),
        ("./walk.sh", b"", 0o755, ["no file ./walk.sh"]),
        ("no-such-program", b"", 0o755, ["not installed"]),
        ("./run.sh", b"#!/bin/sh\nexit 1\n", 0o755, ["keeps ending", "its log"]),
    ],
)
@pytest.mark.slow
def test_a_command_that_does_not_start(tmp_path, command, content, mode, expected):
    (tmp_path / "run.sh").write_bytes(content)
    (tmp_path / "run.sh").chmod(mode)
    said = advice(presence(Launched(name="a", command=tuple(command.split()), cwd=str(tmp_path))))
    assert [part for part in expected if part not in said] == []
    assert "PORT" not in said


@posix
def test_a_script_named_on_the_command_line_gets_the_same_advice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.sh").write_text("#!/bin/sh\n")
    assert "chmod +x ./run.sh" in arena("check", "./run.sh").stderr


def listening_on(address):
    code = f"import os, socket, time; s = socket.create_server({address}); time.sleep(600)"
    return Launched(name="Otters", command=(sys.executable, "-c", code))


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no ::1")
def test_a_launched_bot_on_the_ipv6_loopback():
    step = presence(listening_on("('::1', int(os.environ['PORT'])), family=socket.AF_INET6"))
    assert "listens on [::1]:" in step.detail
    assert "Listen on 127.0.0.1" in step.fix


@pytest.mark.parametrize(
    ("port", "expected"), [("0", "environment variable PORT"), ("int(os.getenv('PORT'))", "stuck")]
)
async def test_a_launched_bot_on_another_port_or_with_no_reply(port, expected, monkeypatch):
    monkeypatch.setattr(waking, "_HELLO_S", 0.1)
    causes = []

    def note(cause):
        causes.append(cause)
        if expected in cause:
            raise waking.Absent(cause)

    async with supervising() as supervisors:
        supervisor = supervisors.of(listening_on(f"('127.0.0.1', {port})"))
        with pytest.raises(waking.Absent, match=expected):
            await supervisor.wake(TINY, Limits(move_ms=100, bank_ms=0), note)
    assert "firewall" not in str(causes)


@pytest.mark.slow
def test_https_on_a_plain_port():
    with scripted() as bot:
        answering = presence(Hosted(name="a", url=bot.url.replace("http:", "https:")))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"https://127.0.0.1:{server.getsockname()[1]}/"
        silent = presence(Hosted(name="a", url=url), PATIENT.with_startup(2))
    for step in (answering, silent):
        assert "use http://" in step.fix
        assert "firewall" not in advice(step)


@pytest.mark.slow
def test_a_silent_host_may_be_asleep():
    with RawBot(on_other=lambda request: request.hang()) as bot:
        step = presence(bot, PATIENT.with_startup(2))
    assert "sleeps" in step.fix
    assert "firewall" not in advice(step)


def test_only_hosted_bots_get_two_minutes_and_only_by_default(tmp_path):
    bots = Hosted(name="a", url="http://127.0.0.1:9/"), Launched(name="b", command=("b",))
    two = {"a": bots[0].url, "b": bots[0].url}

    def waits(in_file, flag):
        file = None if in_file is None else Cup(tmp_path).write(two, limits=in_file).path
        return [read_conditions(file, [], None, flag).limits.startup_for(bot) for bot in bots]

    assert waits(None, None) == waits({}, None) == [120, 60]
    assert waits({"startup_s": 60}, None) == waits(None, 60) == waits({}, 60) == [60, 60]
    arena("init", tmp_path / "new.toml")
    assert read_conditions(tmp_path / "new.toml", [], None, None).limits.startup_for(bots[0]) == 120
