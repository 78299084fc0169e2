"""One real server for each HTTP style and each failure, through both transports."""

import gzip
import socket
import ssl
import struct
import sys
import threading
import time

import pytest
import trio
import trio.testing
import trustme

from arena.bots.entrant import Limits
from arena.bots.http.bot import HttpBot
from arena.bots.http.transport import best_transport, stock_transport
from arena.referee.referee import refereeing
from arena.system.event_loop import run_loop
from tests.support.raw_bot import FIRST_MOVE, HangUp, RawBot, http, refusing_url
from tests.support.refereed import BRIEF, PATIENT, play, ready_bot
from tests.support.tools import require

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(params=[best_transport, stock_transport])
def transport(request):
    return request.param


def byte_by_byte(request):
    for byte in http():
        request.socket.sendall(bytes([byte]))
        time.sleep(0.0001)
    return b""


def closes_when_reused(request):
    if request.number > 1:
        raise HangUp
    return http()


def reset(request):
    request.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    raise HangUp


def endless(start, piece, pause=0.0):
    def send(request):
        request.socket.sendall(start)
        for _ in range(20_000):
            request.socket.sendall(piece)
            time.sleep(pause)
        raise HangUp

    return send


STYLES = {
    "content length": lambda _: http(),
    "chunked": lambda _: CHUNKED + b'4;x=y\r\n{"mo\r\n7\r\nve": 0}\r\n0\r\nTrailer: z\r\n\r\n',
    "HTTP/1.0, ended by closing": lambda r: r.send_and_close(
        b"HTTP/1.0 200 OK\r\n\r\n" + FIRST_MOVE
    ),
    "HTTP/1.1, ended by closing": lambda r: r.send_and_close(OK + b"\r\n" + FIRST_MOVE),
    "connection: close": lambda r: r.send_and_close(http(headers=b"Connection: close\r\n")),
    "closes without saying so": lambda r: r.send_and_close(http()),
    "closes just as it is reused": closes_when_reused,
    "interim replies": lambda _: (
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n" + http()
    ),
    "bare line feeds": lambda _: http().replace(b"\r\n", b"\n"),
    "no reason phrase": lambda _: http(status="200"),
    "folded header": lambda _: http(headers=b"X-Long: one\r\n two\r\n"),
    "repeated length": lambda _: http(headers=b"Content-Length: 11\r\n"),
    "identity encoding": lambda _: http(headers=b"Content-Encoding: identity\r\n"),
    "byte order mark": lambda _: http(b"\xef\xbb\xbf" + FIRST_MOVE),
    "byte by byte": byte_by_byte,
    "60 KiB of headers": lambda _: http(headers=b"X-Big: %b\r\n" % (b"a" * 60_000)),
    "64 KiB of body": lambda _: http(FIRST_MOVE.ljust(65_536)),
}


@pytest.mark.parametrize("style", STYLES)
async def test_an_ordinary_server_makes_no_fault(style, transport, steady):
    expected = await play(steady.url, steady.url)
    with RawBot(STYLES[style]) as bot:
        record = await play(bot.url, steady.url, transport=transport)
    assert len(bot.moves) > 3
    assert (record.result, record.moves) == (expected.result, expected.moves)
    assert not record.result.faults


@pytest.mark.parametrize("extra", [http({"move": 999}), b"\r\n", b"garbage"])
async def test_bytes_left_over_never_answer_the_next_request(extra, steady):
    with RawBot(lambda _: http() + extra) as bot:
        assert not (await play(bot.url, steady.url)).result.faults


BOMB = gzip.compress(b" " * 20_000_000)
FAILURES = {
    "silence": (lambda r: r.hang(), "timeout", "no whole reply"),
    "a drip": (endless(OK + b"Content-Length: 9000\r\n\r\n", b" ", 0.02), "timeout", "no whole"),
    "no length": (lambda _: OK + b"\r\n" + FIRST_MOVE, "timeout", "Content-Length"),
    "hangs up": (lambda r: r.send_and_close(b""), "unreachable", "closed with no reply"),
    "resets": (reset, "unreachable", "closed with no reply"),
    "half a header": (lambda r: r.send_and_close(http()[:22]), "unreachable", "closed"),
    "half a body": (lambda r: r.send_and_close(http()[:-3]), "unreachable", "before the reply was"),
    "half a chunk": (lambda r: r.send_and_close(CHUNKED + b"9\r\n{"), "unreachable", "closed"),
    "500": (lambda _: http(status="500 Oops"), "http_status", "status 500"),
    "201": (lambda _: http(status="201 Created"), "http_status", "answer with status 200"),
    "204": (lambda _: b"HTTP/1.1 204 No Content\r\n\r\n", "http_status", "status 204"),
    "redirect": (
        lambda _: http(b"", "308 Moved", b"Location: /bot/\r\n"),
        "http_status",
        "redirected to /bot/: use that URL",
    ),
    "503 and no body": (lambda _: http(status="503 Asleep")[:-5], "http_status", "status 503"),
    "500 cut short": (lambda r: r.send_and_close(http(status="500 X")[:-5]), "http_status", "500"),
    "huge 404": (lambda _: http(b"x" * 300_000, "404 Gone"), "http_status", "URL's path"),
    "not HTTP": (lambda _: b"SSH-2.0-OpenSSH\r\n\r\n", "bad_reply", "not HTTP"),
    "bad chunk": (lambda _: CHUNKED + b"zz\r\n", "bad_reply", "not HTTP"),
    "not JSON": (lambda _: http(b"<html>"), "bad_reply", "not JSON"),
    "empty": (lambda _: http(b""), "bad_reply", "empty"),
    # Python 3.14 and later parse as deep as the stack allows, and may reach the end of this body.
    "deep nesting": (
        lambda _: http(b"[" * 50_000),
        "bad_reply",
        "nested" if sys.version_info < (3, 14) else "JSON",
    ),
    "wrong shape": (lambda _: http({"move": {"action": "discard"}}), "bad_reply", '"card"'),
    "gzip bomb": (lambda _: http(BOMB, headers=b"Content-Encoding: gzip\r\n"), "bad_reply", "gzip"),
    "one byte too long": (lambda _: http(FIRST_MOVE.ljust(65_537)), "bad_reply", "64 KiB"),
    "promises a gigabyte": (
        lambda _: OK + b"Content-Length: 1000000000\r\n\r\n",
        "bad_reply",
        "KiB",
    ),
    "endless body": (endless(CHUNKED, b"400\r\n%b\r\n" % (b" " * 1024)), "bad_reply", "64 KiB"),
    "endless headers": (endless(OK, b"X: %b\r\n" % (b"a" * 100)), "bad_reply", ""),
    "70 KiB of headers": (
        lambda _: http(headers=b"X: %b\r\n" % (b"a" * 70_000)),
        "bad_reply",
        "KiB",
    ),
    "index out of range": (lambda _: http({"move": -1}), "illegal_move", "no move -1"),
    "no such card": (
        lambda _: http({"move": {"action": "discard", "card": 77, "pile": 0}}),
        "illegal_move",
        "a 77 is not in your hand",
    ),
}


@pytest.mark.parametrize("failure", FAILURES)
async def test_a_broken_reply_gets_its_kind(failure, transport, steady, monkeypatch):
    handler, kind, words = FAILURES[failure]
    monkeypatch.setattr("arena.referee.clock._GRACE_S", (0, 0))
    limits = Limits(move_ms=200 if kind == "timeout" else 30_000, bank_ms=0, strikes=1)
    with RawBot(handler) as bot:
        record = await play(bot.url, steady.url, limits=limits, transport=transport)
    (evidence,) = record.evidence
    assert (evidence.seat, evidence.kind, record.result.winners) == (0, kind, (1,))
    assert words in evidence.detail
    assert len(evidence.reply) <= 1024


@pytest.mark.parametrize(
    "handler",
    [lambda _: FIRST_MOVE, endless(b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 50)],
    ids=["JSON with no HTTP around it", "endless interim replies"],
)
async def test_what_httpx_would_wait_for_is_refused_at_once(handler, steady):
    with RawBot(handler) as bot:
        record = await play(bot.url, steady.url)
    assert [fault.kind for fault in record.result.faults] == ["bad_reply"] * 3


async def test_a_refused_connection(transport, steady):
    with refusing_url() as url:
        record = await play(url, steady.url, transport=transport)
    assert [fault.kind for fault in record.result.faults] == ["unreachable"] * 3
    assert "refused" in record.evidence[0].detail


async def test_an_unknown_host(steady, monkeypatch):
    lookup = socket.getaddrinfo

    def resolver(host, *rest, **options):
        if host in ("nowhere.test", b"nowhere.test"):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return lookup(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    monkeypatch.setenv("no_proxy", "*")
    record = await play("http://nowhere.test/", steady.url)
    assert "host name was not found" in record.evidence[0].detail


@pytest.mark.parametrize("host", ["localhost", "::1"])
async def test_a_host_name_and_ipv6(host, transport):
    try:
        bot = RawBot(host="127.0.0.1" if host == "localhost" else host)
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with bot:
        url = bot.url.replace("127.0.0.1", host)
        assert not (await play(url, url, transport=transport)).result.faults
    assert f"http://{bot.requests[0].headers['host']}/" == url


def https_bot(authority, name="localhost", on_move=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    bot = RawBot(on_move, tls=context)
    bot.url = bot.url.replace("127.0.0.1", "localhost")
    return bot


@pytest.mark.parametrize(
    ("style", "secure"), [("content length", True), ("closes without saying so", False)]
)
@pytest.mark.slow
async def test_a_crowd_of_games_makes_no_fault(style, secure):
    async def one():
        records.append(await referee.play("id", BRIEF, b"key", [player, player]))

    authority, records = trustme.CA(), []
    with https_bot(authority, on_move=STYLES[style]) if secure else RawBot(STYLES[style]) as bot:
        ready = ready_bot(bot.url, concurrency=12, ca_pem=authority.cert_pem.bytes().decode())
        async with refereeing(PATIENT) as referee:
            player = referee.player(HttpBot(ready))
            async with trio.open_nursery() as games:
                for _ in range(14):
                    games.start_soon(one)
            await player.aclose()
    assert [each.result.faults for each in records] == [()] * 14
    assert len({each.moves for each in records}) == 1


@pytest.mark.parametrize(
    "style", ["content length", "64 KiB of body", "HTTP/1.0, ended by closing"]
)
async def test_https_with_a_clubs_own_authority(style, transport, steady):
    authority = trustme.CA()
    with https_bot(authority, on_move=STYLES[style]) as bot:
        trusted = ready_bot(bot.url, ca_pem=authority.cert_pem.bytes().decode())
        assert not (await play(trusted, steady.url, transport=transport)).result.faults
    assert len(bot.moves) > 3


@pytest.mark.slow
async def test_an_authority_from_plain_openssl_works_under_strict_defaults(
    transport, steady, tmp_path, monkeypatch
):
    def as_in_python_3_13(*arguments, create=ssl.create_default_context, **options):
        context = create(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=Club -keyout key -out cert"
    await trio.run_process([require("openssl"), *words.split()], cwd=tmp_path, capture_stderr=True)
    pem, key = ((tmp_path / name).read_bytes() for name in ("cert", "key"))
    with https_bot(trustme.CA.from_pem(pem, key)) as bot:
        trusted = ready_bot(bot.url, ca_pem=pem.decode())
        assert not (await play(trusted, steady.url, transport=transport)).result.faults


@pytest.mark.parametrize(("name", "trusted"), [("localhost", False), ("other.test", True)])
async def test_https_is_verified(name, trusted, transport, steady):
    authority = trustme.CA()
    with https_bot(authority, name) as bot:
        pem = authority.cert_pem.bytes().decode() if trusted else None
        record = await play(
            ready_bot(bot.url, ca_pem=pem, token="t"), steady.url, transport=transport
        )
    assert record.evidence[0].kind == "unreachable"
    assert "certificate was refused" in record.evidence[0].detail
    assert not bot.requests


async def test_the_url_is_used_as_given_and_the_token_goes_only_to_its_bot(transport, steady):
    with RawBot(lambda _: http(headers=b"Set-Cookie: a=b\r\n")) as bot:
        entered = ready_bot(f"{bot.url}a%20b//bot/?x=1%2F&y", token="s3cret%d")
        await play(entered, steady.url, transport=transport)
    assert {request.target for request in bot.requests} == {"/a%20b//bot/?x=1%2F&y"}
    assert {request.headers["authorization"] for request in bot.requests} == {"Bearer s3cret%d"}
    assert {request.headers["content-type"] for request in bot.requests} == {"application/json"}
    assert not any("authorization" in request.headers for request in steady.requests)
    assert not any("cookie" in request.headers for request in bot.requests + steady.requests)


async def test_a_proxy_serves_remote_hosts_and_never_loopback(steady, monkeypatch):
    with RawBot() as proxy:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "direct.test")
        remote = ready_bot("http://bot.test/move")
        assert remote.endpoint.proxy == proxy.url  # or the game below would look the name up
        assert not (await play(remote, steady.url)).result.faults
    assert {request.target for request in proxy.requests} == {"http://bot.test/move"}
    assert steady.moves
    for host in ("direct.test", "localhost", "127.0.0.2", "127.1", "[::1]", "a.localhost"):
        assert ready_bot(f"http://{host}/").endpoint.proxy is None


def test_a_host_whose_lookups_hang_holds_up_no_other(steady, monkeypatch):
    lookup, answered = socket.getaddrinfo, threading.Event()

    def resolver(host, port, family=0, type=0, proto=0, flags=0):
        if host == b"stuck.test" and not flags & socket.AI_NUMERICHOST:
            answered.wait()
            raise socket.gaierror(socket.EAI_AGAIN, "no answer")
        return lookup(host, port, family, type, proto, flags)

    async def main():
        async with trio.open_nursery() as nursery:
            for _ in range(64):
                nursery.start_soon(trio.socket.getaddrinfo, "stuck.test", 80)
            await trio.testing.wait_all_tasks_blocked()
            url = steady.url.replace("127.0.0.1", "localhost")
            record = await play(url, url)
            nursery.cancel_scope.cancel()
        return record

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    try:
        assert not run_loop(main).result.faults
    finally:
        answered.set()


async def test_a_reply_that_is_dear_to_parse_rests_its_bot_off_the_clock():
    crumbs = b"".join(b"1\r\n%c\r\n" % byte for byte in FIRST_MOVE.ljust(4000))
    with RawBot(lambda _: CHUNKED + crumbs + b"0\r\n\r\n") as bot:
        async with refereeing(PATIENT) as referee:
            player = referee.player(HttpBot(ready_bot(bot.url)))
            answer = await player.ask(b'{"type": "move", "game": "x"}', 30)
            assert answer.outcome.choice == 0
            assert player.bot.not_before > trio.current_time()
            await player.aclose()
