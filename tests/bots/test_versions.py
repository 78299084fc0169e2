"""A launched bot's version follows what people change in its files, and not what the bot writes."""

import os
import time

import pytest
from msgspec.structs import replace

from arena.bots.entrant import Launched
from arena.bots.versions import ContentVersion
from arena.sandbox.spec import Sandbox
from tests.support.sandboxed import write_bot


@pytest.fixture
def bot(tmp_path):
    for name in ("bot.py", "weights.json", "old.log"):
        (tmp_path / name).write_text("1")
    return Launched(
        name="a", command=("python", "bot.py"), cwd=str(tmp_path), version_is_content=True
    )


async def test_output_makes_no_new_version_now_or_later(bot, tmp_path):
    content = ContentVersion(bot)
    first = await content.current()
    assert first == await ContentVersion(replace(bot, sandbox=Sandbox())).current()
    for run in range(2):
        async with content.running():
            (tmp_path / "old.log").write_text(f"run {run}")
            (tmp_path / f"logs-{run}").mkdir()
            (tmp_path / f"logs-{run}" / "game.txt").write_text("won")
            assert await ContentVersion(bot).current() == first  # as a ladder's ping looks
            (tmp_path / "state").write_text(f"saved in run {run}")
    (tmp_path / "logs-0" / "game.txt").unlink()
    (tmp_path / "env").mkdir()
    for name in ("pyvenv.cfg", "installed.py"):
        (tmp_path / "env" / name).touch()
    assert await ContentVersion(bot).current() == first


async def test_edits_make_a_new_version_even_while_it_runs(bot, tmp_path):
    content = ContentVersion(bot)
    versions = [await content.current()]

    async def edit(name, changed_at=None):
        (tmp_path / name).write_text(str(len(versions) + 1))
        if changed_at:
            os.utime(tmp_path / name, (changed_at, changed_at))
        versions.append(await content.current())

    await edit("weights.json")
    async with content.running():
        await edit("bot.py")
        await edit("helper.py")
        await edit("weights.json", time.time() - 3600)  # copied in, with its time
        content.note_idle()
        await edit("weights.json", time.time() + 1)
        await edit("more-weights.json", time.time() + 1)
    assert len(set(versions)) == len(versions)


async def test_a_command_line_goes_by_the_code_that_it_names(bot, tmp_path):
    command = ("arena", "bot", f"{tmp_path / 'bot.py'}:choose", "old.log")
    content = ContentVersion(replace(bot, command=command, has_own_folder=False))
    first = await content.current()
    (tmp_path / "old.log").write_text("more")
    assert await content.current() == first
    (tmp_path / "helper.py").write_text("better")
    assert await content.current() != first


@pytest.mark.slow
def test_a_bot_that_keeps_a_log_is_placed_on_a_ladder_once(cup, steady):
    code = "def on_move(): open('bot.log', 'a').write('move')"
    folder = write_bot(cup.folder / "bots" / "otters", code)
    cup.write({"a": steady.url}, format="ladder", variants=["short"], games=2, bot_dirs="bots/*")
    cup.run()
    cup.run()
    assert (folder / "bot.log").exists()
    assert (len(cup.board["versions"]["otters"]), len(cup.games)) == (1, 2)
