"""Edits a published folder as a forger would, who can also recompute the standings."""

import gzip
import json

import msgspec
from msgspec.structs import asdict, replace

from arena.formats.plan import Plan
from arena.publishing.folder import COPIES, moves_digest
from arena.referee.record import Fault, GameResult, PlayedGame
from arena.rules import Game, Rules
from arena.standings.model import Leaderboard
from arena.standings.tally import Tally
from arena.standings.text import json_text
from tests.support.cup import arena


class Forger:
    def __init__(self, folder):
        self.folder = folder
        self.board = json.loads((folder / "leaderboard.json").read_bytes())
        self.plan_file = json.loads((folder / "plan.json").read_bytes())
        self.plan = self.plan_file["plan"]
        lines = gzip.decompress((folder / "games.jsonl.gz").read_bytes()).splitlines()
        self.games = list(map(json.loads, lines))

    def verify(self, *options):
        (self.folder / "leaderboard.json").write_text(json.dumps(self.board))
        (self.folder / "plan.json").write_text(json.dumps(self.plan_file))
        lines = "".join(json.dumps(game) + "\n" for game in self.games)
        (self.folder / "games.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 1))
        return arena("verify", self.folder, *options)

    def recompute(self):
        plan = msgspec.convert(self.plan_file["plan"], Plan)
        games = msgspec.convert(self.games, list[PlayedGame])
        tally, lines, self.games = Tally(plan), self.games, []
        for game, line in zip(games, lines, strict=True):
            if tally.format.includes(game.scheduled):
                tally.add(game)
                self.games.append(line)
        overall, variants = tally.standings()
        board = replace(
            msgspec.convert(self.board, Leaderboard),
            overall=overall,
            variants=variants,
            games_played=tally.games,
            games_planned=tally.format.games_planned,
            bracket=tally.bracket(),
            finished=tally.format.is_finished,
        )
        self.board = json.loads(json_text(board))
        for name, text_of in COPIES.items():
            (self.folder / name).write_text(text_of(board), encoding="utf-8")
        return self

    def end_at_once(self, game, *, absent=()):
        """The `absent` seats stay away. Without any, seats forfeit at their first fault."""
        rules = Rules(**self.plan["variants"][game["variant"]]["rules"])
        played, faults = Game(rules, bytes.fromhex(game["key"]), absent=absent), []
        while played.outcome is None:
            faults.append(Fault(played.seat, 0, "timeout"))
            played.forfeit()
        moves = " ".join("f" * len(faults))
        result = asdict(GameResult.of(played, absent, faults, game.get("limits")))
        game.update(json.loads(msgspec.json.encode(result)))
        game.update(moves=moves, moves_sha256=moves_digest(moves))

    def claim_the_first_model(self):
        del self.board["rating_model"], self.plan["rating_model"]
        self.board["format"] = self.plan_file["format"] = 1
