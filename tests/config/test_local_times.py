"""Times that are written without an offset, around the changes to and from summer time."""

import time

import pytest

pytestmark = pytest.mark.skipif(not hasattr(time, "tzset"), reason="Windows has no tzset")


@pytest.fixture(autouse=True)
def in_central_europe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("key", ["starts_at", "ends_at"])
@pytest.mark.parametrize(
    ("written", "problem"),
    [("2030-03-31T02:30:00", "is skipped"), ("2030-10-27T02:30:00", "comes twice")],
)
def test_a_time_that_is_skipped_or_repeated_needs_an_offset(folder, key, written, problem):
    message = folder.refusal(f'format = "ladder"\n{key} = {written}\n')
    assert f"{key}: this time {problem}" in message
    assert f"{written}+01:00" in message and f"{written}+02:00" in message


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2030-03-31T01:59:59", "2030-03-31T01:59:59+01:00"),
        ("2030-03-31T03:00:00", "2030-03-31T03:00:00+02:00"),
        ("2030-10-27T02:30:00+02:00", "2030-10-27T02:30:00+02:00"),
        ("2030-10-27T02:30:00+01:00", "2030-10-27T02:30:00+01:00"),
    ],
)
def test_any_other_time_is_read_as_it_is_written(folder, written, meant):
    assert folder.read(f"starts_at = {written}\n").starts_at.isoformat() == meant
