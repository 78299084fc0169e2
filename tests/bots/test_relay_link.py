"""The two ends of a link, over a real socket."""

import pytest
import trio
import trio.testing
from wsproto import events
from wsproto.connection import CLIENT, SERVER, Connection

from arena.bots.http.bot import ReadyBot
from arena.bots.http.endpoint import Endpoint
from arena.bots.http.response import Response
from arena.bots.relay import wire
from arena.bots.relay.client import Client, Site, Unreached
from arena.protocol.messages import Hello


def linked():
    return [
        wire.Link(trio.SocketStream(sock), Connection(side), 4 << 20)
        for sock, side in zip(trio.socket.socketpair(), (SERVER, CLIENT), strict=True)
    ]


async def test_messages_keep_their_order_when_the_socket_is_full(nursery):
    relay, client = linked()
    arrive, arrived = trio.open_memory_channel(0)
    nursery.start_soon(relay.run, arrive.send)
    nursery.start_soon(client.run, arrive.send)
    await trio.testing.wait_all_tasks_blocked()
    messages = [b"small", b"x" * (3 << 20), *(b"%d" % number for number in range(50))]
    for message in messages:
        relay.send(message)
        await trio.lowlevel.checkpoint()
    assert [await arrived.receive() for _ in messages] == messages


async def test_a_cancel_ends_its_own_request_and_no_other(nursery):
    relay, link = linked()
    asked, woken = [], []

    class Site:
        async def link(self, *_, resume):
            return link

    class Bot:
        ready = ReadyBot(
            name="", endpoint=Endpoint(url=""), hello=Hello(), concurrency=1, launched=True
        )

        async def ask(self, method, body):
            asked.append(body)
            await trio.sleep(float("inf") if body == b"hang" else 0)
            return Response(200, body)

        async def wake(self):
            woken.append(asked[-1])

    async def send(*messages):
        for message in messages:
            relay.send(wire.packed(message, message.id.encode()))
        await trio.testing.wait_all_tasks_blocked()

    arrive, arrived = trio.open_memory_channel(10)
    nursery.start_soon(relay.run, arrive.send)
    nursery.start_soon(Client(Site(), Bot(), print, print).run)
    await send(wire.Request("first", "POST"))
    await send(wire.Request("hang", "POST"), wire.Cancel("first"))
    await send(wire.Request("beside", "POST"))
    await send(wire.Cancel("hang"))
    await send(wire.Request("first", "POST"), wire.Request("last", "POST"))
    replies = [wire.read_from_client(await arrived.receive()) for _ in range(4)]
    assert [reply.id for reply, _ in replies] == ["first", "beside", "first", "last"]
    assert (asked, woken) == ([b"first", b"hang", b"beside", b"last"], [b"beside"])


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (Connection(CLIENT).send(events.CloseConnection(1001, "going away")), 1001),
        (b"\x8f\x80mask", 1002),  # no frame has this opcode
    ],
    ids=["close", "malformed"],
)
async def test_a_close_or_a_malformed_frame_is_answered_with_a_close(nursery, frame, code):
    ours, theirs = map(trio.SocketStream, trio.socket.socketpair())
    nursery.start_soon(wire.Link(ours, Connection(SERVER), 100).run, None)
    client = Connection(CLIENT)
    async with theirs:
        await theirs.send_all(frame)
        async for data in theirs:
            client.receive_data(data)
    assert [(type(each), each.code) for each in client.events()] == [(events.CloseConnection, code)]


async def test_a_handshake_with_the_wrong_accept_key_is_no_link(nursery):
    async def accept_wrongly(stream):
        await stream.receive_some()
        await stream.send_all(
            b"HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Accept: c29tZW9uZSBlbHNlJ3M=\r\n\r\n"
        )

    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, accept_wrongly, listeners)
    site = Site(f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}", "secret")
    with pytest.raises(Unreached, match="no WebSocket handshake"):
        await site.link("client", resume=False)
