"""What release 0.1 did, and what it means to have kept it."""

import gzip
import json
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures" / "release-0.1"
# Recomputed from a store, these may be corrected.
INTERVALS = ("rating_low", "rating_high", "too_close_to_call")


def released(name):
    data = (FIXTURES / name).read_bytes()
    return json.loads(gzip.decompress(data) if name.endswith(".gz") else data)


def assert_kept(then, now, *, but=(), at="it"):
    """All of `then` is in `now`, with the same value. Objects may have gained keys."""
    if isinstance(then, dict):
        assert isinstance(now, dict), f"{at} was an object, and is {now!r}"
        for key, value in then.items():
            assert key in now, f"{at} has lost {key!r}"
            if key not in but:
                assert_kept(value, now[key], but=but, at=f"{at}[{key!r}]")
    elif isinstance(then, list):
        assert isinstance(now, list) and len(now) == len(then), f"{at} was {then}, and is {now}"
        for index, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, but=but, at=f"{at}[{index}]")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-9), f"{at} was {then}, and is {now!r}"
    else:
        assert (now, type(now)) == (then, type(then)), f"{at} was {then!r}, and is {now!r}"
