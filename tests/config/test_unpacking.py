"""Uploads as people really make them, and those that must be refused."""

import gzip
import io
import os
import random
import stat
import struct
import subprocess
import tarfile
import time
import unicodedata
import zipfile
import zlib

import pytest

from arena.config.bots import read_bot_folder
from arena.sdk.starters import LANGUAGES, starter_files, write_starter
from arena.system.errors import ArenaError
from arena.uploads import unpacking
from arena.uploads.unpacking import UploadLimits, pack
from tests.support.tools import symlink
from tests.support.zips import tarred, write_files, zipped

LIMITS = UploadLimits()
BOT = {"bot.toml": 'command = "./run"\n', "run": "#!/bin/sh\necho ran\n", "lib/ü.txt": "a\r\n"}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "uploads" / "one").mkdir(parents=True)
    return folder


def unpack(filename, data, folder, limits=LIMITS):
    return unpacking.unpack(filename, io.BytesIO(data), folder, limits)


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


MANY = {f"{number}.js": "" for number in range(LIMITS.files + 1)}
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
    "decomposed accents": ({unicodedata.normalize("NFD", k): v for k, v in BOT.items()}, ""),
    "Notepad": (BOT | {"run": "\ufeff" + BOT["run"].replace("\n", "\r\n")}, ""),
    "built at home": (
        BOT | {"build/CMakeCache.txt": "", "a.o": b"d\x86", "a": b"\xcf\xfa\xed\xfe", ".vs/x": ""},
        "Left out: .vs, CMakeCache.txt, a (built for another system), "
        "a.o (built for another system)",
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
    assert os.name == "nt" or subprocess.check_output(bot.command, cwd=folder) == b"ran\n"


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_tar_is_taken_whatever_it_is_called(compression, folder):
    litter = {"./bot/._run": "x", "./bot/.venv/python": (tarfile.SYMTYPE, "/usr/bin/python3")}
    bot, note = unpack("bot.zip", tarred(inside("./bot/") | litter, compression), folder)
    assert (files_in(folder), note) == (BOT, "Left out: ._run, .venv")
    assert os.name == "nt" or subprocess.check_output(bot.command, cwd=folder) == b"ran\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda: zipped({link("lib/a"): "../b", link("b"): "run"} | BOT),
        lambda: tarred(BOT | {"lib/a": (tarfile.LNKTYPE, "run"), "b": (tarfile.SYMTYPE, "lib/a")}),
    ],
)
def test_a_link_to_one_of_its_files_becomes_a_copy(make, folder):
    unpack("bot", make(), folder)
    assert files_in(folder) == BOT | {"lib/a": BOT["run"], "b": BOT["run"]}
    assert not any(path.is_symlink() for path in folder.rglob("*"))


def test_empty_folders_and_the_order_of_changes_are_kept(folder):
    def changed(name, hours):
        return zipfile.ZipInfo(name, time.gmtime(time.time() + 3600 * hours)[:6])

    files = {changed("a/source", 9): "", changed("a/built", 8): "", "a/logs/": "", "b/": ""}
    unpack("bot.zip", zipped(inside("a/") | files), folder)
    assert (folder / "built").stat().st_mtime < (folder / "source").stat().st_mtime <= time.time()
    assert sorted(path.name for path in folder.iterdir() if path.is_dir()) == ["lib", "logs"]


@pytest.mark.parametrize("has_unicode_field", [False, True])
def test_a_name_in_a_code_page_is_pointed_out(has_unicode_field, folder):
    name, entry = "hjælp_ø.py", zipfile.ZipInfo("hjXlp_X.py")
    if has_unicode_field:
        field = struct.pack("<BI", 1, zlib.crc32(name.encode("cp850"))) + name.encode()
        entry.extra = struct.pack("<HH", 0x7075, len(field)) + field
    data = zipped(BOT | {entry: ""}).replace(b"hjXlp_X.py", name.encode("cp850"))
    note = unpack("bot.zip", data, folder)[1]
    assert files_in(folder) == BOT | {name: ""}
    assert ("not UTF-8" in note and name in note) != has_unicode_field


def test_the_limits_grow_with_upload_mb(folder):
    data = zipped(BOT | MANY | {"zeros": bytes(31 << 20)})
    unpack("bot.zip", data, folder, UploadLimits(upload_mb=11))
    assert (folder / "zeros").stat().st_size == 31 << 20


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
    needed = {
        name: starter_files(language)[name] for name in (program, *LANGUAGES[language].extras)
    }
    build = starter.build
    if language == "go":  # with no go.mod, the file may use all that the server's Go has
        build, needed = (*build[:-1], program), {program: needed[program]}
    assert (bot.command, bot.build) == (starter.command, build)
    assert files_in(folder) == needed | {"bot.toml": files_in(folder)["bot.toml"]}


MAIN = "public static void main(String[] a) {}"


@pytest.mark.parametrize(
    ("code", "file", "main"),
    [
        ("import a.B;\npublic class Otter {}", "Otter.java", "Otter"),
        (
            f"\ufeffpackage club.otters;\r\npublic class Bot {{{MAIN}}}",
            "Bot.java",
            "club.otters.Bot",
        ),
        (f"/*\npublic class No */ // package no;\nclass Main {{{MAIN}}}", "Main.java", "Main"),
        (f"@A(\"class {{\") final public\nclass Ø {{ char c = '}}'; {MAIN} }}", "Ø.java", "Ø"),
        (f"public record Move() {{ public class In {{}} }} class Go {{{MAIN}}}", "Move.java", "Go"),
    ],
)
def test_a_java_file_is_named_and_started_as_it_declares(code, file, main, folder):
    bot, _ = unpack("download.java", code.encode(), folder)
    assert (bot.build[-1], bot.command[-1]) == (file, main)
    assert files_in(folder)[file] == code.removeprefix("\ufeff")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_source_file_is_saved_again_as_utf_8(encoding, folder):
    code = "// Skrevet af Søren på én aften, før prøven\npublic class Bot {}\n"
    unpack("Bot.java", code.encode(encoding), folder)
    assert files_in(folder)["Bot.java"] == code


@pytest.mark.parametrize(
    ("name", "code", "last_word"),
    [
        ("a.py", "\ufeffdef choose(view):\r\n  return 0\r\n# serve(choose)", "bot.py:choose"),
        ("a.py", "def choose(view): ...\napp = make_app(choose, version='2')", "bot.py:app"),
        ("a.py", "def choose(view): ...\nsdk.serve(choose)", "bot.py"),
        ("a.js", "import http from 'node:http'", "bot.mjs"),
        ("a.js", "import('node:http').then(go)", "bot.js"),
        ("a.jar", "PK\x03\x04", "bot.jar"),
    ],
)
def test_a_single_file_is_started_in_the_way_that_it_needs(name, code, last_word, folder):
    assert unpack(name, code.encode(), folder)[0].command[-1] == last_word


def tar_header(size, kind=tarfile.REGTYPE, name=".git/pack"):
    """A tar whose last header promises `size` bytes."""
    entry = tarfile.TarInfo(name)
    entry.size, entry.type = size, kind
    return gzip.compress(entry.tobuf(tarfile.GNU_FORMAT))


REFUSED = {
    "leads out": lambda: zipped(BOT | {"../escaped": "x"}),
    "leads out of": lambda: zipped(BOT | {"lib\\..\\..\\escaped": "x"}),
    "D:/escaped. leads out": lambda: zipped({"bot/bot.py": "x", "bot/D:/escaped": "x"}),
    "leads out of its": lambda: zipped(BOT | {"/escaped": "x"}),
    "is a link": lambda: zipped(BOT | {link("up"): "..", "up/escaped": "x"}),
    "leads out of its folder": lambda: tarred(BOT | {"../escaped": "x"}),
    "is a link to": lambda: tarred(BOT | {"a": (tarfile.SYMTYPE, "/run")}),
    "is a link to a": lambda: tarred(BOT | {"a": (tarfile.LNKTYPE, "../one/run")}),
    "is a link to a folder": lambda: zipped(BOT | {link("a"): "b", link("b"): "a"}),
    "no plain file": lambda: tarred(BOT | {"a": (tarfile.FIFOTYPE, "")}),
    "limit of 30 MiB": lambda: tar_header(1 << 40),
    "the limit of 30 MiB": lambda: zipped(
        BOT | {"a": bytes(1 << 20)} | {link(f"a{n}"): "a" for n in range(30)}
    ),
    "file is damaged": lambda: tar_header(1 << 30, tarfile.XHDTYPE),
    "the file is damaged": lambda: tarred(BOT)[:-6],
    "no zip or tar": lambda: gzip.compress(b"print()"),
    "twice": lambda: zipped(BOT | {"./run": "x"}),
    "clashes": lambda: zipped(BOT | {"run/x": "x"}),
    "too long": lambda: zipped(BOT | {"x" * 300: "x"}),
    "too deep": lambda: zipped(BOT | {"x/" * 30 + "x": "x"}),
    "1,000 files": lambda: zipped(BOT | MANY),
    "30 MiB": lambda: zipped(BOT | {"zeros": bytes(30 << 20)}),
    "10 MiB": lambda: bytes(LIMITS.upload_bytes + 1),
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
    with pytest.raises(ArenaError, match=r'"bot.rar" is no zip.*\.js.*\.py'):
        unpack("bot.rar", b"Rar!", folder)


@pytest.mark.parametrize("make", [zipped, tarred, lambda files: tarred(files, "xz")])
def test_any_damage_is_a_refusal_or_harmless(make, tmp_path):
    chance, whole, refused = random.Random(1), make(BOT), 0
    for number in range(200):
        data = bytearray(whole)
        data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        (folder := tmp_path / str(number)).mkdir()
        try:
            assert unpack("bot.zip", bytes(data), folder)[0].command == ("./run",)
        except ArenaError:
            refused += 1
    assert refused > 40


def test_a_packed_folder_unpacks_to_itself_less_its_litter(folder, tmp_path):
    mine = write_files(tmp_path / "mine", BOT | {".git/config": "secret", "env/pyvenv.cfg": ""})
    os.utime(mine / "run", (0, 0))  # before the zip format's first year
    (mine / "logs").mkdir()
    symlink(mine / "again", "run")
    data, note = pack(tmp_path / "mine", LIMITS)
    assert (note, unpack("a.zip", data, folder)[1]) == ("Left out: .git, env", "")
    assert (files_in(folder), (folder / "logs").is_dir()) == (BOT | {"again": BOT["run"]}, True)
    symlink(tmp_path / "mine" / "up", "..")
    with pytest.raises(ArenaError, match='"up" is a link'):
        pack(tmp_path / "mine", LIMITS)
