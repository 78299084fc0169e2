import re
import subprocess
import sys

import trustme

from arena.config.tournament_file import read_tournament
from arena.rules import PRESETS
from tests.support.cup import arena


def test_init_writes_a_tournament_of_sample_bots(folder, monkeypatch):
    monkeypatch.chdir(folder.path)
    result = arena("init")
    assert (result.exit_code, "arena run cup.toml" in result.stdout) == (0, True)
    cup = read_tournament(folder.path / "cup.toml")
    assert [bot.sample for bot in cup.bots] == ["planner", "greedy", "random"]
    assert cup.registration is None


def test_every_setting_that_init_comments_out_works(folder, monkeypatch):
    file = folder.path / "new" / "round.toml"
    arena("init", file)
    monkeypatch.setenv("OTTERS_TOKEN", "s3cret")
    folder.write("teams.csv", "name,url\nHerons,http://h.example")
    folder.write("submissions/voles/bot.toml", 'command = "./bot"')
    folder.write("teams/night-owl/bot.js", "")
    folder.write("club-ca.pem", trustme.CA().cert_pem.bytes())
    cup = folder.read(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", file.read_text()), house_bots=False)
    assert [bot.name for bot in cup.bots[3:]] == ["Otters", "night-owl", "Herons", "voles"]
    assert (cup.deals, cup.registration.allow_networks) == ("paired", ("192.168.1.0/24",))


def test_init_never_overwrites(folder):
    file = folder.write("cup.toml", "mine")
    result = arena("init", file)
    assert (result.exit_code, file.read_text()) == (2, "mine")
    assert "exists already" in result.stderr


def test_init_explains_a_place_that_it_cannot_write_to(folder):
    result = arena("init", folder.write("a-file", "") / "cup.toml")
    assert (result.exit_code, "cannot write" in result.stderr) == (2, True)


def test_variants_lists_each_preset_with_its_settings():
    rows = [line.split() for line in arena("variants").stdout.splitlines()]
    assert rows[0] == ["setting", *PRESETS]
    assert ["wilds", "18", "18", "22", "22", "16"] in rows
    assert ["must_play", "false", "false", "true", "true", "true"] in rows


def test_reading_imports_nothing_heavy():
    code = "import sys, arena.config.tournament_file; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "flask", "trio", "httpx", "chardet"} & {*modules}
