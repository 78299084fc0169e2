import logging

import pytest

from arena.web.app import create_app
from tests.support.live_site import visitor
from tests.support.pages import write_tournament


@pytest.mark.parametrize(
    ("method", "address", "size", "status"),
    [
        ("GET", "/", 0, 200),
        ("GET", "/arena-assets/base.css", 0, 200),
        ("GET", "/games/0123.html", 0, 404),
        ("GET", "/variants/none.html", 0, 404),
        ("GET", "/find?game=%00", 0, 404),
        ("GET", "/team/private-link/none", 0, 404),
        ("GET", f"/replays.html?before={10**30}", 0, 200),
        ("GET", "/projector.html?slide=-7", 0, 200),
        ("POST", "/", 0, 405),
        ("POST", "/", 20_000, 413),
    ],
)
def test_every_reply_is_guarded(tmp_path, method, address, size, status):
    client = visitor(write_tournament(tmp_path, "ab"))
    reply = client.open(address, method=method, data=b"x" * size, buffered=True)
    assert reply.status_code == status
    policy = reply.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert reply.headers["Referrer-Policy"] == "no-referrer"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert "private-link" not in reply.text and str(tmp_path) not in reply.text


def test_no_crash_or_log_line_holds_a_private_link(tmp_path, caplog):
    def crash(link):
        raise RuntimeError(f"while at /team/{link}")

    app = create_app(write_tournament(tmp_path, "ab").path)
    app.add_url_rule("/team/<link>/x/crash", view_func=crash)
    reply = app.test_client().get("/team/private-link/x/crash")
    logging.getLogger("waitress").error("Exception while serving %s", "/team/private-link")
    assert reply.status_code == 500
    assert "RuntimeError" in caplog.text and "RuntimeError" not in reply.text
    assert "private-link" not in caplog.text + reply.text
