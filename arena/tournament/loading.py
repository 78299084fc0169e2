"""A tournament with all of its bots: those of the file, and the teams that entered themselves."""

from pathlib import Path

from arena.tournament.model import Tournament
from arena.tournament.reading import read_tournament


def load_tournament(path: Path, *, need_secrets: bool = True) -> Tournament:
    return read_tournament(path, need_secrets=need_secrets)
