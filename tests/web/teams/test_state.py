from arena.web.teams.state import Throttle


def test_a_lockout_ends_however_often_the_visitor_tries():
    now = 0
    throttle = Throttle(limit=2, window_s=60, clock=lambda: now)
    assert [throttle.take("a") for _ in range(3)] == [0, 0, 60]
    now = 59
    assert throttle.take("a") == 1
    now = 60
    assert throttle.take("a") == 0
