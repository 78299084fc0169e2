"""The hello and the practice request."""

import pytest
import trio

from arena.bots.entrant import DEFAULT_LIMITS, Hosted, Launched, Limits
from arena.bots.http.endpoint import Endpoint
from arena.bots.waking import Absent, wake
from arena.protocol.messages import Hello
from arena.rules import PRESETS, custom_rules
from tests.support.raw_bot import RawBot, http, refusing_url


async def woken(url, startup_s=60, rules=PRESETS["classic"], **keys):
    entrant = Hosted(name="bot", url=url, **keys)
    return await wake(entrant, Endpoint.of(entrant), rules, Limits(startup_s=startup_s))


async def test_a_hello_and_then_one_practice_request():
    with RawBot(hello={"version": "v2", "concurrency": 6, "game_over": True}) as bot:
        present = await woken(bot.url, token="t")
        assert (await woken(bot.url, concurrency=2)).concurrency == 2
    assert (present.hello, present.concurrency) == (Hello(1, "v2", 6, True), 6)
    hello, practice = bot.requests[:2]
    assert (hello.method, hello.headers["authorization"]) == ("GET", "Bearer t")
    assert practice.json["game"].startswith("practice-")
    assert len(practice.json["legal_moves"]) > 1


@pytest.mark.parametrize(
    "greet",
    [
        lambda _: http({"concurrency": 9}, "405 Not Allowed"),
        lambda _: http(b"<html>"),
        lambda _: http({"concurrency": "9"}),
        lambda request: request.send_and_close(b""),
        lambda request: request.hang(),
    ],
)
async def test_a_bot_that_ignores_get_still_plays(greet, monkeypatch):
    monkeypatch.setattr("arena.bots.waking._HELLO_S", 0.1)
    with RawBot(on_other=lambda r: greet(r) if r.method == "GET" else http(b"anything")) as bot:
        entrant, limits = Hosted(name="bot", url=bot.url), Limits(move_ms=100, bank_ms=0)
        assert (
            await wake(entrant, Endpoint.of(entrant), PRESETS["classic"], limits)
        ).hello == Hello()


@pytest.mark.usefixtures("skipped_pauses")
async def test_the_hello_that_counts_is_one_sent_while_awake():
    def host(request):
        if len(bot.requests) <= 4:
            return http(b"", "503 Waking")
        if len(bot.requests) == 5:
            return http({"status": "starting"})
        return http({"concurrency": 5})

    with RawBot(on_other=host) as bot:
        assert (await woken(bot.url)).concurrency == 5


async def test_a_host_may_take_over_a_minute_to_wake(mock_clock):
    def host(_):
        return http(status="200 OK" if mock_clock.current_time() > 100 else "503 Waking")

    async def wait_long(_deadline):
        mock_clock.jump(11)

    with RawBot(on_other=host) as bot, pytest.MonkeyPatch.context() as patch:
        patch.setattr(trio, "sleep_until", wait_long)
        entrant = Hosted(name="bot", url=bot.url)
        await wake(entrant, Endpoint.of(entrant), PRESETS["classic"], DEFAULT_LIMITS)
    assert mock_clock.current_time() == 110


async def test_another_protocol_is_refused():
    with RawBot(hello={"protocol": 2}) as bot, pytest.raises(Absent, match="says protocol 2"):
        await woken(bot.url)


@pytest.mark.usefixtures("skipped_pauses")
async def test_absence_names_its_cause():
    with (
        refusing_url() as url,
        pytest.raises(Absent, match="within 30 s: the connection was refused"),
    ):
        await woken(url, startup_s=30)
    with (
        RawBot(on_other=lambda _: http(b"", "401 No")) as bot,
        pytest.raises(Absent, match="token"),
    ):
        await woken(bot.url, startup_s=30)


async def test_a_variant_with_no_decision_still_has_a_practice_request():
    forced = custom_rules(
        "forced",
        "junior-1",
        top=1,
        wilds=0,
        stock=1,
        discard_piles=1,
        building_piles=1,
        stock_first=True,
    )
    with RawBot() as bot:
        await woken(bot.url, rules=forced)
    assert len(bot.requests[1].json["legal_moves"]) > 1


@pytest.mark.parametrize("reply", [b"HTTP/1.1 200 OK\r\n\r\n{}", http(b"x" * 99_999), http()[:-3]])
async def test_a_200_makes_it_present_whatever_the_body(reply, monkeypatch):
    monkeypatch.setattr("arena.bots.waking._HELLO_S", 0.2)
    with RawBot(
        on_other=lambda r: reply if r.method == "POST" else http({"concurrency": 3})
    ) as bot:
        entrant, limits = Hosted(name="bot", url=bot.url), Limits(move_ms=1000, bank_ms=0)
        assert (
            await wake(entrant, Endpoint.of(entrant), PRESETS["classic"], limits)
        ).concurrency == 3


@pytest.mark.slow
async def test_the_cause_is_the_latest_one():
    def stuck_once_awake(request):
        return http(b"", "503 Waking") if len(bot.requests) <= 2 else request.hang()

    with RawBot(on_other=stuck_once_awake) as bot, pytest.raises(Absent, match="got no reply"):
        await woken(bot.url, startup_s=3)


async def test_our_own_sleep_takes_nothing_from_the_time_to_wake(mock_clock):
    def host(request):
        return http(b"", "503 Waking") if len(bot.requests) <= 4 else http()

    mock_clock.rate = 1
    with RawBot(on_other=host) as bot:
        entrant = Hosted(name="bot", url=bot.url)
        sleep = lambda _: mock_clock.jump(3600)  # noqa: E731
        ready = await wake(entrant, Endpoint.of(entrant), PRESETS["short"], Limits(), sleep)
    assert ready.name == "bot"


@pytest.mark.usefixtures("skipped_pauses")
async def test_a_bot_is_told_to_start_its_server_only_once_its_time_is_up():
    entrant, so_far = Launched(name="bot", command=("bot",)), set()
    with refusing_url() as url, pytest.raises(Absent, match="start the server there"):
        await wake(entrant, Endpoint(url=url), PRESETS["classic"], Limits(startup_s=5), so_far.add)
    assert so_far == {"it is still starting, and does not listen on its $PORT yet"}
