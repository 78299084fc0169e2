"""Takes the steps of a generated history against a real `arena serve --play`.

Games are played at the server's own pace, so the round need not go as it did in the model. An
upload becomes a saved URL, since its check alone takes seconds. Steps that would make the server
wait for a bot to wake are left out.
"""

import json
import shutil
from datetime import UTC, datetime

from arena.storage.organiser import reading_organiser
from arena.storage.results import read_store
from arena.tournament.planning import resume_format
from tests.support.connecting import eventually
from tests.support.cup import TINY, Cup, arena
from tests.support.organiser import Organiser
from tests.support.round_driver import MAX_TABLES
from tests.support.round_model import Model
from tests.support.season import TEAMS, write_season

_LEFT_OUT = ("go-offline", "come-online", "give-up-url", "pass-check", "fail-check", "rest")
_FOLDER_BOT = """\
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class FirstMove(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Length", "11")
        self.end_headers()
        self.wfile.write(b'{"move": 0}')

    do_POST = do_GET

ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), FirstMove).serve_forever()
"""


class ServedHistory:
    """A round's files in a folder, and the server that plays them. Use it as a context."""

    def __init__(self, folder, setup, bot_url):
        self._files, self._url, self._links = Model(setup), bot_url, {}
        self._round = self._served = Cup(folder)
        self._bot_folder = folder / "bots" / "f"
        self._write_bot_folder()
        self._write_file()
        if setup.in_season:
            self._served = write_season(folder, [self._round])
            self._round.out = self._served.out / "rounds" / "cup"

    def __enter__(self):
        self._organiser = Organiser(self._served.path)
        return self

    def __exit__(self, *_):
        self._organiser.close()

    def _write_bot_folder(self, command='["$PYTHON", "bot.py", "$PORT"]'):
        self._bot_folder.mkdir(parents=True, exist_ok=True)
        (self._bot_folder / "bot.py").write_text(_FOLDER_BOT)
        (self._bot_folder / "bot.toml").write_text(f"command = {command}\n")

    def _write_file(self):
        files, setup = self._files, self._files.setup
        keys = {
            "round-robin": {"games": files.games_each, "max_tables": MAX_TABLES},
            "gauntlet": {"games": files.games_each, "challengers": ["a"]},
            "ladder": {"games": files.games_each},
            "knockout": {"best_of": 3},
        }[setup.format]
        if setup.deals == "paired":
            keys["deals"] = "paired"
        draft = Cup(self._round.folder, "draft").write(
            dict.fromkeys(files.file_bots, self._url),
            tables=f"{TINY}players = {setup.seats}\n{TEAMS}",
            name=files.name,
            format=setup.format,
            bot_dirs=["bots/*"],
            **keys,
        )
        # Without a time to start at, a ladder would not wait for the organiser.
        times = {"starts_at": files.starts_at or datetime(2999, 1, 1, tzinfo=UTC)}
        if files.ends_at:
            times = {"starts_at": datetime(2020, 1, 1, tzinfo=UTC), "ends_at": files.ends_at}
        lines = [f"{key} = {moment.isoformat()}\n" for key, moment in times.items()]
        draft.path.write_text("".join(lines) + draft.path.read_text())
        draft.path.replace(self._round.path)  # so the server never reads half of it

    def take(self, step):
        kind, on = step
        match kind:
            case "games" | "all-games":
                count = self._round.count()
                wanted = float("inf") if on is None else count + on
                eventually(lambda: self._round.count() >= wanted or not self._can_play())
            case "restart":
                self._kill_and_serve_again()
            case "join" | "join-without-bot":
                self._links[on] = self._organiser.join(on, self._url if kind == "join" else "")
            case "upload":
                self._post(self._links[on], do="url", url=self._url)
            case "withdraw" | "return":
                self._post(self._links[on], do=kind)
            case "lose-folder":
                shutil.rmtree(self._bot_folder, ignore_errors=True)
            case "break-folder":
                self._write_bot_folder(command="[")
            case "mend-folder":
                self._write_bot_folder()
            case "start" | "forfeit" | "close" | "reopen":
                self._do(kind)
            case "remove" | "restore":
                self._do(kind, team=on)
            case "void":
                self._do("void", bot=on, reason="a test")
            case "void-game":
                if games := self._round.stored():
                    self._do("void", game=games[on % len(games)].game, reason="a test")
            case "unlist" | "relist" | "edit-games" | "rename" | "deadline":
                self._edit_file(kind, on)
            case _:
                assert kind in _LEFT_OUT

    def _edit_file(self, kind, on):
        files, has_begun = self._files, self._state().phase != "pending"
        if kind == "unlist":
            files.file_bots.remove(on)
        elif kind == "relist":
            files.file_bots.append(on)
        elif kind == "rename":
            files.name += "!"
        elif kind == "edit-games" and files.setup.format != "ladder":  # whose games may have begun
            files.games_each = on
        elif kind == "deadline" and not has_begun:
            files.starts_at = datetime.now(UTC)
        elif kind == "deadline" and files.setup.format == "ladder":
            files.ends_at = datetime.now(UTC)
        self._write_file()
        if kind == "deadline":
            eventually(lambda: self._state().phase != "pending")

    def _post(self, address, **fields):
        """The server may refuse the step, but must not fail."""
        reply = self._organiser.post(address, **fields)
        assert reply.status_code < 500, reply.text

    def _do(self, action, **fields):
        self._post(f"{self._organiser.link}/cup", do=action, **fields)
        eventually(self._has_no_waiting_action)

    def _has_no_waiting_action(self):
        with reading_organiser(self._served.path) as organiser:
            return all(each.outcome is not None for each in organiser.log())

    def _state(self):
        with read_store(self._round.store) as store:
            return store.state()

    def _can_play(self):
        with read_store(self._round.store) as store:
            state = store.state()
            if not state.has_games_left:
                return False
            if state.is_open_ended and not list(store.entries()):
                return True  # it has yet to wake its bots
            absent = store.absences().keys() - state.forfeiting
            due = resume_format(state.plan, store).due()
            return any(absent.isdisjoint(series.members) for series in due)

    def _stored(self):
        with read_store(self._round.store) as store:
            games = {stored.game.game for stored in store.standing_games()}
            return store.events(), games

    def _kill_and_serve_again(self):
        events, games = self._stored()
        self._organiser.kill_and_serve_again()
        events_now, games_now = self._stored()
        assert events_now[: len(events)] == events and games_now >= games

    def play_to_the_end(self):
        """Put the bots of the files back, play what is left, and close the round."""
        self._write_bot_folder()
        if "b" not in self._files.file_bots:
            self._edit_file("relist", "b")
        if self._state().phase == "cancelled":
            self._do("reopen")
        self._do("start")
        eventually(lambda: self._state().phase != "pending")
        for bot, why in self._state().departed.items():
            if why == "removed":
                self._do("restore", team=bot)
        if self._state().is_open_ended:
            self._do("close")
        self._do("call")
        eventually(lambda: not self._state().has_games_left)
        if not self._state().is_over:
            self._do("close")
        eventually(lambda: self._state().places)

    def final_standings(self):
        """Return the live, the published and the terminal's standings, once all show it closed."""
        page = "/rounds/cup" if self._files.setup.in_season else ""
        address, events = f"{self._organiser.url}{page}/leaderboard.json", self._public_events()

        def once_current(read):
            return eventually(lambda: (board := read())["events"] == events and board)

        live = once_current(lambda: self._organiser.browser.get(address).json())
        return live, once_current(lambda: self._round.board), self._in_terminal()

    def _public_events(self):
        return self._in_terminal()["events"]

    def _in_terminal(self):
        result = arena("leaderboard", self._round.path, "--format", "json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    def assert_verifies(self):
        """Stop the server, so that it writes no more, and verify all that it has published."""
        self._organiser.server.process.terminate()
        self._organiser.server.process.wait()
        self._served.assert_verifies()
