"""What an analyst's process runs, and the messages that it takes and sends."""

import itertools
import os
import time
import traceback
from pathlib import Path

from msgspec import Struct

from arena.rules import Rules
from arena.system.errors import ArenaError
from arena.system.parent_process import Parent, step_back

_GAMES_AT_ONCE = 50
_LOOK_S = 0.5


class Analysed(Struct):
    luck: tuple[float, ...] = ()
    trouble: str | None = None
    bug: str | None = None


class AnalyseGame(Struct, tag=True):
    rules: Rules
    key: str
    moves: str
    absent: tuple[int, ...]

    def carry_out(self) -> Analysed:
        from arena.analysis.luck import luck_by_seat  # only once the process has its priority

        return Analysed(luck_by_seat(self.rules, bytes.fromhex(self.key), self.moves, self.absent))


class AnalyseStore(Struct, tag=True):
    """Adds what the store's luck file lacks, of one in every `parts` games."""

    store: bytes
    part: int = 0
    parts: int = 1
    in_background: bool = False  # at the lowest priority, and waiting for new games for ever

    def carry_out(self) -> Analysed:
        if self.in_background:
            step_back()
        from arena.storage.analysis import LuckFile
        from arena.storage.results import read_store

        file, serial = LuckFile(path := Path(os.fsdecode(self.store))), 0
        file.read_on()
        while True:
            with read_store(path) as store:  # briefly, since a reader keeps the store's log long
                games = list(itertools.islice(store.games(serial), _GAMES_AT_ONCE))
                variants = {
                    name: store.played_rules(name) for name in {g[1].variant for g in games}
                }
            for serial, game, _, _ in games:
                rules = variants[game.variant]
                if rules and file.take(game, rules) is None and serial % self.parts == self.part:
                    order = AnalyseGame(rules, game.key, game.moves, game.absent)
                    file.add(game, rules, order.carry_out().luck)
            if not games:
                if not self.in_background:
                    return Analysed()
                time.sleep(_LOOK_S)


if __name__ == "__main__":
    parent: Parent[AnalyseGame | AnalyseStore] = Parent(AnalyseGame | AnalyseStore)
    try:
        while True:
            parent.send(parent.receive().carry_out())
    except ArenaError as error:
        parent.send(Analysed(trouble=str(error)))
    except Exception:
        parent.send(Analysed(bug=f"the analysis failed:\n{traceback.format_exc()}"))
    os._exit(0)
