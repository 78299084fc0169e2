"""`arena serve` under the conditions of Windows and macOS, and behind a proxy, simulated."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from unittest import mock

import httpx
import psutil
import pytest

from arena.bots.diagnosis import listens_elsewhere
from arena.bots.relay.process import RelayProcess
from arena.tournament.scheduler_process import SchedulerProcess
from arena.web.teams.join import reachable_site
from tests.support.club import PATIENCE_S
from tests.support.connecting import ARENA, Night, eventually
from tests.support.cup import arena

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it simulates by POSIX means")
CADDY_KEEPALIVE_S = 120


@pytest.fixture
def night(tmp_path):
    with Night(tmp_path) as night:
        yield night


@posix_only
def test_a_socket_is_shared_with_the_relay_itself_and_not_with_its_launcher(tmp_path, monkeypatch):
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    relay, sock = RelayProcess(tmp_path / "access"), mock.Mock()
    sock.share.side_effect = OSError  # so that nothing is sent to the relay
    with mock.patch.object(sys, "platform", "win32"):
        relay.adopt(1, "client", sock, b"")
    command = psutil.Process(sock.share.call_args.args[0]).cmdline()
    relay.close()
    assert "arena.bots.relay.server" in command and str(launcher) not in command


def test_the_scheduler_reveals_its_secret_where_terminate_would_kill_it(cup, steady, monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "terminate", subprocess.Popen.kill)
    cup.write({"a": steady.url, "b": steady.url}, games=100_000)

    def seeds():
        board = cup.out / "leaderboard.json"
        return json.loads(board.read_bytes())["seeds"] if board.exists() else []

    with SchedulerProcess(cup.path, 1000):
        assert eventually(seeds)[0]["seed"] is None
    assert seeds()[0]["seed"] is not None
    assert arena("verify", cup.out).exit_code == 0


@posix_only
def test_idle_connections_do_not_use_up_the_open_files_of_macos(night):
    serve = [*ARENA, "serve", night.club.file, "--port", night.port]
    night.start("sh", "-c", 'ulimit -Sn 256 && exec "$@"', "sh", *serve).says("Join code")
    with ExitStack() as idle:
        for _ in range(260):
            idle.enter_context(socket.create_connection(("127.0.0.1", night.port)))
        response = httpx.get(f"{night.url}/join", trust_env=False, timeout=PATIENCE_S)
    assert response.status_code == 200


@pytest.mark.slow
@posix_only
def test_closing_the_terminal_stops_the_server_in_good_order(night):
    night.serve("--play").server.process.send_signal(signal.SIGHUP)
    night.server.ends(0)


@pytest.mark.parametrize("options", [[], ["--trusted-proxy", "127.0.0.1"]])
def test_behind_a_proxy_the_site_keeps_idle_connections_for_longer_than_caddy(cup, options):
    cup.path.write_text('bots = [{name = "a", sample = "greedy"}, {name = "b", sample = "random"}]')
    with mock.patch("waitress.server.create_server") as create_server:
        assert arena("serve", cup.path, "--port", 0, *options).exit_code == 0
    assert create_server.call_args.kwargs["channel_timeout"] > CADDY_KEEPALIVE_S


def test_a_system_that_refuses_to_list_sockets_or_addresses_is_no_crash(monkeypatch):
    refuse = mock.Mock(side_effect=RuntimeError("the system call failed"))
    monkeypatch.setattr(psutil.Process, "children", lambda *_, **__: [psutil.Process()])
    monkeypatch.setattr(psutil.Process, "net_connections", refuse)
    monkeypatch.setattr(psutil, "net_if_addrs", refuse)
    assert listens_elsewhere(psutil.Process().pid, 8000) == []
    assert reachable_site("0.0.0.0", 8080) == "http://localhost:8080/"
