"""The bot.toml that is suggested for a project, and one bot.toml on every system."""

import ntpath
import os
import tomllib

import pytest

from arena.config.bots import read_bot_folder
from arena.config.values import for_this_system, split_command
from arena.sdk.starters import LANGUAGES
from arena.system.errors import ArenaError
from tests.support.tools import symlink
from tests.support.zips import write_files

SERVER, FUNCTION = "serve(choose)", "def choose(view): ..."
JAVA = "package club; public class Main { public static void main(String[] a) {} }"
LIBRARIES = "/usr/share/java/gson.jar:lib/*"
PROJECTS = {
    "Python": ({"bot.py": FUNCTION, "run me.py": SERVER}, None, "$PYTHON 'run me.py'"),
    "a function": (
        {"cards.py": "", "otter.py": FUNCTION, "tests/a.py": SERVER},
        None,
        "$PYTHON -P -m arena bot otter.py:choose",
    ),
    "a package": (
        {"pyproject.toml": "", "ruff.toml": "", "src/o/__init__.py": "", "src/o/go.py": SERVER},
        None,
        "$PYTHON -m o.go",
    ),
    "JavaScript": (
        {"index.js": "", "web.js": "env.PORT", "package.json": "["},
        None,
        "node web.js",
    ),
    "TypeScript": (
        {
            "package.json": '{"scripts": {"build": "tsc"}}',
            "tsconfig.json": '{\n// "outDir": "./",\n"outDir": "./dist"}',
            "src/bot.ts": "",
            "node_modules/a/index.js": "PORT",
        },
        "npm run build",
        "node dist/bot.js",
    ),
    "Maven": (
        {"pom.xml": "", "src/main/java/club/Bot.java": "", "src/main/java/club/Main.java": JAVA},
        f"javac -encoding UTF-8 -cp 'src/main/java:{LIBRARIES}' -d classes "
        "src/main/java/club/Main.java",
        f"java -cp 'classes:{LIBRARIES}' -XX:+UseSerialGC -Xmx256m club.Main",
    ),
    "Go": (
        {"go.mod": "", "bot.go": "", "cmd/otter/run.go": "func main() {}"},
        "go build -buildvcs=false -o bot.exe ./cmd/otter",
        "./bot.exe",
    ),
    "Cargo": (
        {"Cargo.toml": '[package]\r\nname = "my-bot"', "src/main.rs": ""},
        "cargo build --release",
        "./target/release/my-bot",
    ),
    "make": ({"Makefile": "CC:=cc\nall: otter\notter: a.c", "a.c": ""}, "make", "./otter"),
    "C++": ({"a.cpp": "", "b.cc": ""}, "g++ -std=c++20 -O2 -I. -o bot a.cpp b.cc -lm", "./bot"),
}


@pytest.mark.parametrize("kind", PROJECTS)
def test_the_suggested_bot_file_fits_the_project(kind, tmp_path):
    files, build, command = PROJECTS[kind]
    with pytest.raises(ArenaError) as refusal:
        read_bot_folder(write_files(tmp_path, files))
    suggested = tomllib.loads(str(refusal.value).partition("\n")[2])
    assert (suggested.get("build"), suggested["command"]) == (build, command)


def test_a_suggestion_quotes_nothing_from_outside_the_folder(tmp_path):
    write_files(tmp_path, {"dummy": '[package]\nname = "hunter2"', "bot/main.rs": ""})
    symlink(tmp_path / "bot/Cargo.toml", "../dummy")
    with pytest.raises(ArenaError, match="rustc") as refusal:
        read_bot_folder(tmp_path / "bot")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps its own paths")
@pytest.mark.parametrize(
    ("written", "run"),
    [
        (r'java -cp "out\main;lib\*" Bot', "java -cp out/main:lib/* Bot"),
        (r"$PYTHON src\bot.py a\d", r"$PYTHON src/bot.py a\d"),
        (r".\build\bot -cp a;b", "./build/bot -cp a;b"),
    ],
)
def test_a_bot_file_from_windows_works_here(written, run, tmp_path):
    write_files(tmp_path, {"bot.toml": f"build = '{written}'\ncommand = '{written}'", "src/a": ""})
    bot = read_bot_folder(tmp_path)
    assert bot.command == bot.build == tuple(run.split())


def test_the_starters_need_no_shell_and_java_gets_windows_class_path(tmp_path, monkeypatch):
    programs = {line.split()[0] for each in LANGUAGES.values() for line in [each.build] if line}
    assert programs == {"$PYTHON", "javac", "go"}
    with monkeypatch.context() as windows:
        windows.setattr(os, "pathsep", ntpath.pathsep)
        command = for_this_system(split_command(LANGUAGES["java"].command), tmp_path)
    assert command[2] == "classes;/usr/share/java/gson.jar;lib/*"
