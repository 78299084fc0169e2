"""The folders of `bot_dirs` are sandboxed though the tournament file does not ask for it."""

import pytest

import arena
from tests.support.cup import TRUSTED
from tests.support.sandboxed import write_bot


@pytest.mark.slow
def test_a_folders_code_cannot_see_the_organisers_files(cup, steady):
    write_bot(cup.folder / "bots" / "otters", f"print('sees:', Path({str(cup.path)!r}).exists())")
    cup.write({"a": steady.url}, games=2, bot_dirs="bots/*")
    cup.path.write_text(cup.path.read_text().replace(TRUSTED, ""))
    assert arena.run_tournament(cup.path).finished
    (log,) = (cup.folder / "cup.arena.logs").iterdir()
    assert "sees: False" in log.read_text()
