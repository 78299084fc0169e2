"""Handing in code: the routes, what is kept, `arena submit`, and a browser."""

import http.client
import io
import os
import platform
import random
import re
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from arena.sandbox.spec import Sandbox
from arena.sdk.starters import write_starter
from arena.storage.results import read_store
from arena.storage.results_writer import write_store
from arena.storage.teams import KEPT_UPLOADS
from arena.tournament.loading import load_tournament
from arena.web.teams import bot_tests
from arena.web.teams.state import UPLOADS
from tests.support.browser import browser, page  # noqa: F401
from tests.support.club import CODE, PATIENCE_S, first_move
from tests.support.cup import arena, wait_until
from tests.support.tools import require_sandbox
from tests.support.zips import python_bot, zipped

ARENA = [sys.executable, "-m", "arena"]
BROKEN = python_bot() | {"bot.toml": 'command = "x"\nbuild = "sh -c \'echo \\"<b>oops\\"; false\'"'}


@pytest.fixture(autouse=True)
def taking_uploads(club, tmp_path, monkeypatch):
    require_sandbox()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    club.write(top='bots = [{name = "House", sample = "greedy"}]')
    club.file.write_text(club.file.read_text() + "uploads = true\n")


@pytest.fixture
def unchecked(monkeypatch):
    """Every upload that builds passes, for tests of what is kept."""

    async def no_steps(test, limits):
        pass

    monkeypatch.setattr(bot_tests, "_run_steps", no_steps)


@contextmanager
def serving(club, **variables):
    """Yields the site's address, and what it printed."""
    command, said = [*ARENA, "serve", club.file, "--port", "0"], ""
    env = os.environ | variables
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as server:
        try:
            while "Join code" not in said:
                said += (line := server.stderr.readline())
                assert line, said
            yield re.search(r"Teams join at (\S+)/join", said)[1], said
        finally:
            server.terminate()


def upload(club, visitor, path, files):
    """Returns its status, once it has one."""
    number = visitor.client.put(f"{path}/upload", data=zipped(files)).json["number"]
    if check := club.checks.latest("Otters", "upload"):
        assert check.finished.wait(PATIENCE_S)
    return visitor.client.get(f"{path}/upload/{number}").json


def entrant(club):
    return load_tournament(club.file).bots[-1]


def kept(club):
    return sorted(path.name for path in club.file.with_name(".cup.teams.db.uploads").iterdir())


def test_an_upload_becomes_the_bot_only_if_it_passes(club, visitor):
    path = visitor.join("Otters")
    cheat = python_bot()["bot.py"].replace("return moves[0]", "return 999")
    failed = upload(club, visitor, path, {"bot.py": cheat})
    assert (failed["state"], "Request: {" in failed["log"]) == ("failed", True)
    assert (entrant(club).url, kept(club)) == ("http://127.0.0.1:9/", [])

    own = {"bot.toml": 'name = "House"\ncommand = "$PYTHON bot.py"\nbuild = "echo built it"'}
    passed = upload(club, visitor, path, python_bot() | own)
    assert (passed["state"], "built it" in passed["log"]) == ("passed", True)
    assert (entrant(club).name, entrant(club).sandbox) == ("Otters", Sandbox())
    assert club.teams()["Otters"].url == ""
    assert club.file.with_name(".cup.teams.db.uploads").stat().st_mode & 0o077 == 0

    visitor.post(path, do="test", url="", shown_url="")
    test = club.finished_test("Otters")
    assert (test.failed, test.stopped, test.practice is None) == (False, None, False)
    assert "Your bot passed" in visitor.read(path)
    visitor.post(path, do="url", url="http://127.0.0.1:8/")
    assert entrant(club).url == "http://127.0.0.1:8/"
    assert "The last test was of your earlier bot" in visitor.read(path)


@pytest.mark.slow
def test_a_team_goes_back_and_only_so_much_is_kept(club, visitor, unchecked):
    path, rival = visitor.join("Otters"), visitor.join("Stoats")
    built = {"bot.toml": 'command = "x"\nbuild = "true"'}
    for _ in range(KEPT_UPLOADS + 1):
        assert upload(club, visitor, path, built)["state"] == "passed"
    assert upload(club, visitor, path, BROKEN)["state"] == "failed"
    assert len(kept(club)) == 2 * KEPT_UPLOADS  # each with its build
    assert not [*(club.file.parent / "cache").rglob("log")]

    def go_back(page_path, number):
        token = {"form_token": visitor.form_token(page_path)}
        return visitor.client.post(f"{page_path}/upload/{number}", data=token).status_code

    newest = club.teams()["Otters"].upload
    assert [go_back(path, 1), go_back(path, KEPT_UPLOADS + 2), go_back(rival, 2)] == [404] * 3
    assert go_back(path, 2) == 303
    assert club.teams()["Otters"].upload in set(kept(club)) - {newest}
    assert "Go back to upload 2" not in visitor.read(path)


def test_a_lone_function_that_keeps_a_log_plays(club, visitor):
    path = visitor.join("Otters")
    code = "log = open('debug.log', 'w')\ndef choose(view):\n    return view['legal_moves'][0]"
    status = upload(club, visitor, path, {"mine.py": code})
    assert (status["state"], [*club.file.parent.rglob("debug.log")]) == ("passed", [])
    python = f"Python {platform.python_version()}"
    assert python in status["log"]
    assert re.search(f'id="languages">[^<]*{python}', visitor.read(path))


def test_failures_push_out_only_failures_and_the_rate_is_limited(club, visitor, unchecked):
    path = visitor.join("Otters")
    upload(club, visitor, path, python_bot())
    for _ in range(UPLOADS - 1):
        assert upload(club, visitor, path, {"notes.txt": ""})["state"] == "failed"
    shown = re.findall(r'id="upload-(\d+)"', visitor.read(path))
    assert shown == [*map(str, range(UPLOADS, UPLOADS - KEPT_UPLOADS, -1)), "1"]
    refusal = visitor.client.put(f"{path}/upload", data=b"x")
    assert (refusal.status_code, "Retry-After" in refusal.headers) == (429, True)
    assert visitor.client.put(f"{visitor.join('Stoats')}/upload", data=b"x").status_code == 202


def test_a_newer_upload_stops_a_build_and_a_run_puts_it_off(club, visitor):
    path, slow = visitor.join("Otters"), zipped({"bot.toml": 'command = "x"\nbuild = "sleep 200"'})

    def status(number):
        answer = visitor.client.get(f"{path}/upload/{number}").json
        return f"{answer['state']}: {answer['verdict']}"

    for number in (1, 2):
        visitor.client.put(f"{path}/upload", data=slow)
        wait_until(lambda number=number: status(number) == "checking: Building your bot…")
    assert status(1) == "unchecked: A newer upload took its place."
    with write_store(club.file.with_name("cup.arena.db")):
        wait_until(lambda: status(2).startswith("checking: Waiting until the tournament"))
        wait_until(lambda: not [*club.file.parent.glob(".*.uploads/*.builds/draft-*")])
        assert visitor.client.put(f"{path}/upload", data=slow).status_code == 409
    wait_until(lambda: status(2) == "checking: Building your bot…")
    assert upload(club, visitor, path, BROKEN)["state"] == "failed"
    assert (kept(club), club.teams()["Otters"].upload) == ([], None)


@pytest.mark.slow
def test_a_run_keeps_the_upload_that_it_started_with(club, visitor, bot, unchecked):
    path, rival = visitor.join("Otters"), visitor.join("Stoats", bot.url)
    for version in ("earlier", "later"):
        upload(club, visitor, path, python_bot(version))
    club.file.write_text(club.file.read_text().replace("bots = ", "# bots = "))
    leaver, go_on = visitor.join("Voles", bot.url), threading.Event()
    bot.answer = lambda request: go_on.wait(PATIENCE_S) and first_move(request)
    with subprocess.Popen([*ARENA, "run", club.file], stderr=subprocess.PIPE, text=True) as run:
        try:
            assert any("SHA-256" in line for line in run.stderr)
            visitor.client.post(f"{path}/upload/1", data={"form_token": visitor.form_token(rival)})
            assert "Go back to upload 2" in visitor.read(path)
            visitor.post(leaver, do="withdraw")  # which makes the run read every team again
            assert any("Voles withdrew" in line for line in run.stderr)
        finally:
            go_on.set()
        run.communicate()
    with read_store(club.file.with_name("cup.arena.db")) as store:
        assert (run.returncode, list(store.versions()["Otters"])) == (0, ["later"])


def test_refusals_keep_nothing(club, visitor):
    path = visitor.join("Otters")

    def send(content, token=visitor.form_token(path), name="bot.py"):  # noqa: B008
        data = {"form_token": token, "file": (io.BytesIO(content), name)}
        return visitor.client.post(f"{path}/upload", data=data)

    assert send(b"x", token="0" * 32).status_code == 403
    assert "Choose a file first" in send(b"", name="").text
    for excess in (1, 1 << 20):
        refusal = send(bytes((10 << 20) + excess))
        assert (refusal.status_code, "limit of 10 MiB" in refusal.text) == (413, True)
    assert visitor.client.post(path, data=bytes(20_000)).status_code == 413
    with write_store(club.file.with_name("cup.arena.db")):
        refusal = send(bytes(100_000))
    assert (refusal.status_code, "The tournament is playing" in refusal.text) == (409, True)
    club.write()
    assert "takes no uploads" in visitor.client.put(f"{path}/upload", data=b"x").json["error"]
    assert "Hand in code" not in visitor.read(path)
    assert not club.file.with_name(".cup.teams.db.uploads").exists()


def test_no_wildcard_enters_an_upload_outside_the_sandbox(club, visitor, unchecked):
    upload(club, visitor, visitor.join("Otters"), python_bot())
    write_starter(club.file.parent / "own" / "owl", "python")
    club.file.write_text('bot_dirs = ["**", "*/*"]\n' + club.file.read_text())
    assert [bot.name for bot in load_tournament(club.file).bots] == ["House", "owl", "Otters"]


def test_without_a_sandbox_the_organiser_is_told_and_uploads_are_refused(club, visitor, tmp_path):
    path = visitor.join("Otters")
    write_starter(tmp_path / "bot", "python")
    with serving(club, PATH=str(tmp_path)) as (site, said):
        result = arena("submit", site + path, tmp_path / "bot")
    assert re.search("uploads are refused.*install bubblewrap", said)
    assert (result.exit_code, "has no sandbox" in result.stderr) == (2, True)


@pytest.mark.slow
def test_submit_and_the_servers_limit_on_bodies(club, visitor, tmp_path):
    path, folder = visitor.join("Otters", ""), tmp_path / "bot"
    write_starter(folder, "python")
    (folder / "weights").write_bytes(random.Random(1).randbytes(12 << 20))
    club.file.write_text(club.file.read_text() + "upload_mb = 13\n")
    dead = f"/team/{'0' * 32}"
    with serving(club) as (site, _):
        for target in (f"{dead}/upload", path, "/join"):
            # Only the headers are sent, so an answer shows that no body was waited for.
            with closing(http.client.HTTPConnection(urlsplit(site).netloc, timeout=60)) as asking:
                asking.request("POST", target, headers={"Content-Length": "1000000"})
                assert asking.getresponse().status == 413
        # This client sends its whole body before it reads, as browsers do.
        for target, body, reason in (
            (path, bytes(25 << 20), "limit of 13 MiB"),
            (path, iter([bytes(1 << 20)] * 25), "limit of 13 MiB"),
            (dead, bytes(25 << 20), "only at a team's current link"),
        ):
            with closing(http.client.HTTPConnection(urlsplit(site).netloc, timeout=60)) as asking:
                asking.request("PUT", f"{target}/upload", body)
                answer = asking.getresponse()
                assert (answer.status, reason in answer.read().decode()) == (413, True)
        result = arena("submit", site + dead, folder)
        assert (result.exit_code, "no team's link" in result.stderr) == (2, True)
        assert arena("submit", site, folder).exit_code == 2

        result = arena("submit", "-", folder, ARENA_LINK=f"{site}{path}?done=joined")
        assert (result.exit_code, "Upload 1 is now" in result.stdout) == (0, True), result.output
        (folder / "weights").unlink()
        (folder / "bot.py").write_text("import nothing_of_the_kind")
        result = arena("submit", site + path, folder)
        assert (result.exit_code, "foreground" in result.stdout) == (1, False)
        assert "needs nothing_of_the_kind, and packages are not installed here" in result.stdout
        wait_until(lambda: kept(club) == [club.teams()["Otters"].upload])


@pytest.mark.slow
def test_a_team_with_no_url_uploads_and_is_in_the_standings(page, club):  # noqa: F811
    def hand_in(content):
        file = {"name": "<i>my bot.zip", "mimeType": "application/zip", "buffer": content}
        page.get_by_label("Zip or source file").set_input_files(file)
        page.get_by_role("button", name="Upload", exact=True).click()

    page.set_viewport_size({"width": 360, "height": 700})
    with serving(club) as (site, _):
        page.goto(f"{site}/join")
        page.get_by_label("Join code").fill(CODE)
        page.get_by_label("Team name").fill("Otters")
        page.get_by_role("button", name="Enter the team").click()

        hand_in(zipped({"main.go": "func main() {}", "go.mod": ""}))
        expect(page.get_by_role("group", name="A bot.toml for upload 1")).to_contain_text(
            "go build"
        )
        hand_in(zipped(BROKEN))
        expect(page.locator("#upload-2")).to_contain_text("Its build failed")
        page.locator("#upload-2").get_by_text("The log", exact=True).click()
        expect(page.get_by_role("group", name="The log of upload 2")).to_contain_text("<b>oops")
        hand_in(zipped({f"my bot/{name}": text for name, text in python_bot().items()}))
        expect(page.locator("#upload-3")).to_contain_text("This is your bot")
        expect(page.locator("#upload-3")).to_contain_text("<i>my bot.zip")
        assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")

        subprocess.run([*ARENA, "run", club.file], check=True, capture_output=True)
        expect(page.locator("#faults")).to_contain_text("Of 2 games")
        expect(page.locator("#faults")).to_contain_text("The round has your upload 3")
        expect(page.locator("#printed")).to_contain_text("Listening on")
        page.goto(site)
        expect(page.locator("main")).to_contain_text("Final 2 games played")
        expect(page.locator("main")).to_contain_text("Otters")
