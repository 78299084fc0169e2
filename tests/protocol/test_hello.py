import json

import msgspec
import pytest

from arena.protocol.replies import parse_hello

DEFAULTS = {"protocol": 1, "version": None, "concurrency": 1, "game_over": False}
WHOLE = {"protocol": 1, "version": "any text", "concurrency": 4, "game_over": True}


def parse(hello):
    body = hello if isinstance(hello, bytes) else json.dumps(hello).encode()
    return msgspec.to_builtins(parse_hello(body))


def test_every_field_is_read_and_unknown_ones_are_ignored():
    assert parse(WHOLE | {"author": "Otters"}) == WHOLE


@pytest.mark.parametrize(
    "body", [b"", b"OK", b"<html>", b"\xff\xfe\x00", pytest.param(b"[" * 60_000, id="deep"), [], {}]
)
def test_anything_but_an_object_with_fields_means_the_defaults(body):
    assert parse(body) == DEFAULTS


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("protocol", value) for value in ("2", True, None, [2])),
        *(("version", value) for value in (3, None, {})),
        *(("concurrency", value) for value in ("8", True, 2.5, 0, -1, None)),
        *(("game_over", value) for value in (1, "true", None)),
    ],
)
def test_a_mistyped_field_gets_its_default_and_leaves_the_others(field, value):
    assert parse(WHOLE | {field: value}) == WHOLE | {field: DEFAULTS[field]}


@pytest.mark.parametrize("number", [0, 2, 1.5])
def test_another_protocol_number_is_kept_so_that_it_can_be_refused(number):
    assert parse({"protocol": number})["protocol"] == number


def test_a_version_is_made_short_and_harmless():
    version = parse({"version": "\x1b[2J\ud800" + "v" * 5000})["version"]
    assert version.startswith("\\x1b[2J\\ud800vvv")
    assert len(version) == 200


@pytest.mark.parametrize(("given", "read"), [(700, 700), (0, None), ("700", None), (True, None)])
def test_a_rate_is_a_whole_number_or_absent(given, read):
    hello = parse_hello(json.dumps({"requests_per_minute": given}).encode())
    assert msgspec.to_builtins(hello).get("requests_per_minute") == read
