"""Uploads as people really make them, and those that must be refused."""

import os
import random
import stat
import struct
import subprocess
import zipfile

import pytest

from arena.config.bots import read_bot_folder
from arena.config.unpacking import MAX_FILES, MAX_UNPACKED_BYTES, MAX_UPLOAD_BYTES, pack, unpack
from arena.errors import ArenaError
from arena.sdk.starters import LANGUAGES, starter_files, write_starter
from tests.support.zips import zipped

BOT = {"bot.toml": 'command = "./run"\n', "run": "#!/bin/sh\necho ran\n", "lib/ü.txt": "a\r\n"}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "uploads" / "one").mkdir(parents=True)
    return folder


def files_in(folder):
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in paths}


def inside(prefix, files=BOT):
    return {prefix + name: content for name, content in files.items()}


def link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def with_field(data, offset, layout, change):
    """Changes a field of each entry in the zip's directory."""
    data, start = bytearray(data), 0
    while (start := data.find(b"PK\x01\x02", start + 1)) > 0:
        (value,) = struct.unpack_from(layout, data, start + offset)
        struct.pack_into(layout, data, start + offset, change(value))
    return bytes(data)


MANY = {f"{number}.js": "" for number in range(MAX_FILES + 1)}
REAL_ZIPS = {
    "flat": (BOT, ""),
    "dotted": (inside("./"), ""),
    "wrapped twice": ({"a/": "", "a/my bot/": ""} | inside("a/my bot/"), ""),
    "macOS": (
        inside("bot/") | {"__MACOSX/bot/._run": "x", ".DS_Store": "x"},
        "Left out: .DS_Store, __MACOSX",
    ),
    "Windows": (
        {f"bot\\{k}".replace("/", "\\"): v for k, v in BOT.items()}
        | {"bot\\lib\\": "", "bot\\run": BOT["run"].replace("\n", "\r\n")},
        "",
    ),
    "environments": (
        BOT | inside(".venv/", MANY) | {"env/pyvenv.cfg": "", link("env/bin/python"): "/usr/bin/x"},
        "Left out: .venv, env",
    ),
    "huge node_modules": (
        BOT | inside("node_modules/", MANY),
        "Left out: node_modules (too large)",
    ),
}


@pytest.mark.parametrize("kind", REAL_ZIPS)
def test_real_zips_all_give_the_same_folder(kind, folder):
    files, left_out = REAL_ZIPS[kind]
    bot, note = unpack("bot.zip", zipped(files), folder)
    assert (bot.command, files_in(folder), note) == (("./run",), BOT, left_out)
    assert subprocess.check_output(bot.command, cwd=folder) == b"ran\n"


def test_names_in_utf_8_need_not_say_so(folder):
    unpack(
        "bot.zip",
        with_field(zipped(BOT), 8, "<H", lambda flags: flags & ~0x800).replace(
            b"PK\x03\x04\x14\x00\x00\x08", b"PK\x03\x04\x14\x00\x00\x00"
        ),
        folder,
    )
    assert files_in(folder) == BOT


def test_a_small_node_modules_stays_and_cargos_output_goes(folder):
    kept = BOT | {"node_modules/a/index.js": "1", "Cargo.toml": "", "lib/target/x": ""}
    litter = {link("node_modules/.bin/a"): "../a/index.js", "target/release/bot": "x"}
    assert unpack("bot.zip", zipped(kept | litter), folder)[1] == "Left out: .bin, target"
    assert files_in(folder) == kept


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("in_a_zip", [False, True])
def test_one_source_file_becomes_its_languages_starter(language, in_a_zip, folder, tmp_path):
    program = LANGUAGES[language].program
    name, code = program.replace(".", " (1).").upper(), starter_files(language)[program].encode()
    bot, _ = unpack(*(("a.zip", zipped({name: code})) if in_a_zip else (name, code)), folder)
    write_starter(tmp_path / "starter", language)
    starter = read_bot_folder(tmp_path / "starter")
    assert (bot.command, bot.build) == (starter.command, starter.build)
    needed = {program, "bot.toml", *LANGUAGES[language].extras}
    assert files_in(folder) == {name: starter_files(language)[name] for name in needed}


def test_a_java_file_is_named_after_its_class(folder):
    bot, _ = unpack("download.java", b"import a.B;\npublic class Otter {}", folder)
    assert (bot.build[-1], bot.command[-1]) == ("Otter.java", "Otter")
    assert (folder / "Otter.java").exists()


REFUSED = {
    "leads out": lambda: zipped(BOT | {"../escaped": "x"}),
    "leads out of": lambda: zipped(BOT | {"lib\\..\\..\\escaped": "x"}),
    "D:/escaped. leads out": lambda: zipped({"bot/bot.py": "x", "bot/D:/escaped": "x"}),
    "leads out of its": lambda: zipped(BOT | {"/escaped": "x"}),
    "is a link": lambda: zipped(BOT | {link("up"): "..", "up/escaped": "x"}),
    "twice": lambda: zipped(BOT | {"./run": "x"}),
    "clashes": lambda: zipped(BOT | {"run/x": "x"}),
    "too long": lambda: zipped(BOT | {"x" * 300: "x"}),
    "too deep": lambda: zipped(BOT | {"x/" * 30 + "x": "x"}),
    "1,000 files": lambda: zipped(BOT | MANY),
    "30 MiB": lambda: zipped(BOT | {"zeros": bytes(MAX_UNPACKED_BYTES)}),
    "10 MiB": lambda: bytes(MAX_UPLOAD_BYTES + 1),
    "password": lambda: with_field(zipped(BOT), 8, "<H", lambda flags: flags | 1),
    "Deflate": lambda: zipped(BOT, zipfile.ZIP_BZIP2),
    "damaged": lambda: zipped(BOT)[:-30],
    "is damaged": lambda: with_field(zipped(BOT | {"a": bytes(10**6)}), 24, "<I", lambda _: 5),
    "is empty": lambda: b"",
    "no files": lambda: zipped({"bot/": ""}),
    "no bot.toml.*name it bot.toml": lambda: zipped({"bot.toml.txt": "", "run": ""}),
    "^bot.toml: line 1": lambda: zipped(BOT | {"bot.toml": "command = node"}),
    "cannot name a url": lambda: zipped(BOT | {"bot.toml": 'url = "http://127.0.0.1:9/"'}),
    "may never hold it": lambda: zipped(BOT | {"bot.toml": 'command = "a"\ncwd = ".."'}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause_and_nothing_lands_outside(cause, folder, tmp_path):
    with pytest.raises(ArenaError, match=cause) as refusal:
        unpack("bot.zip", REFUSED[cause](), folder)
    assert str(tmp_path) not in str(refusal.value)
    assert [name for name in files_in(tmp_path) if not name.startswith("uploads/one/")] == []


def test_other_files_are_told_what_would_do(folder):
    with pytest.raises(ArenaError, match=r'"bot.rar" is no zip.*\.py, \.js'):
        unpack("bot.rar", b"Rar!", folder)


def test_any_damage_is_a_refusal_or_harmless(tmp_path):
    chance, whole, refused = random.Random(1), zipped(BOT), 0
    for number in range(500):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        (folder := tmp_path / str(number)).mkdir()
        try:
            assert unpack("bot.zip", bytes(data), folder)[0].command == ("./run",)
        except ArenaError:
            refused += 1
    assert 100 < refused < 500


def test_a_packed_folder_unpacks_to_itself_less_its_litter(folder, tmp_path):
    for name, content in (BOT | {".git/config": "secret", "env/pyvenv.cfg": ""}).items():
        (path := tmp_path / "mine" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())
        os.utime(path, (0, 0))  # before the zip format's first year
    data, note = pack(tmp_path / "mine")
    assert (note, unpack("a.zip", data, folder)[1]) == ("Left out: .git, env", "")
    assert files_in(folder) == BOT
    (tmp_path / "mine" / "up").symlink_to("..")
    with pytest.raises(ArenaError, match='"up" is a link'):
        pack(tmp_path / "mine")
