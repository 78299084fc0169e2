"""A URL from the web reaches only public addresses and the networks that the organiser lists.

Other addresses go only to the pure function. Every connection test keeps to loopback, with one
loopback address allowed and another forbidden, so even a broken rule would send nothing further.
"""

import socket

import pytest
import trio

from arena.api import run_tournament
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.transport import HttpSession
from arena.bots.interface import NoReply
from arena.storage.results import read_store
from arena.system.network import is_allowed
from tests.support.club import Club, first_move, team_bot

ALLOWED, FORBIDDEN = "127.0.0.1", "127.0.0.2"
NAME = "otters.example"


@pytest.mark.parametrize(
    "address", ["1.2.3.4", "172.32.0.1", "2a00::1", "::ffff:1.2.3.4", "64:ff9b::102:304"]
)
def test_public_addresses_are_allowed(address):
    assert is_allowed(address, ())


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "0.1.2.3", "127.0.0.1", "127.255.0.9", "10.0.0.1", "172.16.0.1"),
        *("192.168.1.1", "169.254.1.1", "100.64.0.1", "192.0.0.8", "192.0.2.1", "198.18.0.1"),
        *("224.0.0.1", "240.0.0.1", "255.255.255.255"),
        *("::", "::1", "fe80::1%eth0", "fc00::1", "fec0::1", "ff02::1", "2001:db8::1"),
        # IPv6 addresses that carry a private IPv4 one
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "2001::a00:1"),
    ],
)
def test_other_addresses_are_not(address):
    assert not is_allowed(address, ())


def test_a_listed_network_allows_its_own_addresses_and_no_others():
    networks = ("192.168.1.0/24", "fd00::/64")
    inside = ["192.168.1.20", "::ffff:192.168.1.20", "fd00::7", "1.2.3.4"]
    outside = ["192.168.2.20", "127.0.0.1", "fd00:0:0:1::7"]
    assert [each for each in inside + outside if is_allowed(each, networks)] == inside


class Network:
    """A stand-in resolver that knows one name, and a record of every address that is dialled."""

    def __init__(self):
        self.answer, self.lookups, self.dialled = [ALLOWED], 0, []

    def getaddrinfo(self, host, port, family=0, type=0, proto=0, flags=0):
        host = host.decode() if isinstance(host, bytes) else host
        if host in (ALLOWED, FORBIDDEN):
            found = [host]
        elif host == NAME and not flags & socket.AI_NUMERICHOST:
            found, self.lookups = self.answer, self.lookups + 1
        else:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, port)) for each in found]


@pytest.fixture
def network(monkeypatch):
    stand_in, really_dial = Network(), trio.open_tcp_stream

    async def dial(host, port, **options):
        stand_in.dialled.append(host)
        if host != ALLOWED:
            raise ConnectionRefusedError
        return await really_dial(host, port, **options)

    monkeypatch.setattr(socket, "getaddrinfo", stand_in.getaddrinfo)
    monkeypatch.setattr(trio, "open_tcp_stream", dial)
    return stand_in


@pytest.fixture
def bot():
    with team_bot(keep_alive=False) as server:
        server.named_url = f"http://{NAME}:{server.server_port}/"
        yield server


async def post(url, networks=(ALLOWED,)):
    session = HttpSession(Endpoint(url=url, trusted=False, allow_networks=networks))
    try:
        return await session.post(b"{}")
    finally:
        await session.aclose()


@pytest.mark.parametrize("url", [f"http://{NAME}/", f"https://{NAME}/", f"http://{ALLOWED}/"])
async def test_a_forbidden_address_is_refused_before_connecting(network, url):
    with pytest.raises(NoReply, match="not public") as refusal:
        await post(url, networks=())
    assert (refusal.value.kind, network.dialled) == ("unreachable", [])


async def test_only_the_checked_addresses_of_one_lookup_are_dialled(network, bot):
    network.answer = [FORBIDDEN, ALLOWED]
    assert (await post(bot.named_url)).status == 200
    assert (network.lookups, network.dialled) == (1, [ALLOWED])


async def test_a_name_that_changes_its_answer_is_checked_on_each_connection(network, bot):
    session = HttpSession(Endpoint(url=bot.named_url, trusted=False, allow_networks=(ALLOWED,)))
    assert (await session.post(b"{}")).status == 200
    network.answer = [FORBIDDEN]
    with pytest.raises(NoReply, match="not public"):
        await session.post(b"{}")
    network.answer = [ALLOWED]
    assert (await session.post(b"{}")).status == 200
    assert (network.lookups, network.dialled) == (3, [ALLOWED, ALLOWED])


async def test_no_proxy_takes_a_team_past_the_rule(network, bot, monkeypatch):
    for variable in ("http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(variable, bot.url)
    network.answer = [FORBIDDEN]
    with pytest.raises(NoReply, match="not public"):
        await post(bot.named_url)
    assert (network.dialled, bot.connections) == ([], 0)


def turn_after(requests, bot, network):
    """Has the name lead to the forbidden address once the bot has answered `requests`."""

    def answer(request):
        if len(bot.seen) >= requests:
            network.answer = [FORBIDDEN]
        return first_move(request)

    bot.answer = answer


@pytest.mark.parametrize("answered", [0, 3])
@pytest.mark.usefixtures("skipped_pauses")
def test_the_rule_holds_in_a_bot_test(tmp_path, network, bot, answered):
    club = Club(tmp_path)
    network.answer = [ALLOWED if answered else FORBIDDEN]
    turn_after(answered, bot, network)
    visitor = club.visitor()
    page = visitor.join("Otters", bot.named_url)
    visitor.post(page, do="test")
    club.finished_test("Otters")
    assert "address that is not public" in visitor.read(page)
    assert (len(bot.seen), set(network.dialled) - {ALLOWED}) == (answered, set())


@pytest.mark.usefixtures("skipped_pauses")
def test_the_rule_holds_in_a_tournament_for_a_name_that_changes(tmp_path, network, bot):
    club = Club(tmp_path)
    turn_after(2, bot, network)
    with team_bot() as other:
        club.visitor().join("Otters", bot.named_url)
        club.visitor().join("Badgers", other.url)
        run_tournament(club.file, workers=1)
    with read_store(tmp_path / "cup.arena.db") as store:
        faults = list(store.faults())
    assert {(each.bot, "not public" in each.evidence.detail) for each in faults} == {
        ("Otters", True)
    }
    assert (len(bot.seen), set(network.dialled)) == (2, {ALLOWED})


@pytest.mark.usefixtures("skipped_pauses")
def test_a_url_that_was_accepted_is_not_played_once_its_network_is_taken_out(tmp_path, bot):
    club = Club(tmp_path)
    for name in ("Otters", "Badgers"):
        club.visitor().join(name, bot.url)
    club.write(networks=[])
    board = run_tournament(club.file, workers=1)
    assert (board.games_played, board.finished, bot.connections) == (0, False, 0)
