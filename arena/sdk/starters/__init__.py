"""The starter bots that `arena new` writes."""

import json
import os
import re
from contextlib import suppress
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Template

from arena.errors import ArenaError
from arena.files import explaining_write_errors


class Language(NamedTuple):
    program: str
    command: str
    extras: tuple[str, ...] = ()
    build: str = ""
    packages: str = ""  # Debian's and Ubuntu's, with which it builds and runs with no network
    built: tuple[str, ...] = ()  # what the build leaves in the folder


def _java(main_class: str) -> Language:
    libraries = "/usr/share/java/gson.jar:lib/*"
    return Language(
        f"{main_class}.java",
        f"java -cp 'classes:{libraries}' -XX:+UseSerialGC -Xmx256m {main_class}",
        build=f"javac -encoding UTF-8 -cp '.:{libraries}' -d classes {main_class}.java",
        packages="default-jdk-headless libgoogle-gson-java",
        built=("classes",),
    )


LANGUAGES = {
    "python": Language("bot.py", "python bot.py", ("requirements.txt",)),
    "javascript": Language("bot.js", "node bot.js"),
    "java": _java("Bot"),
    "cpp": Language(
        "bot.cpp",
        "./bot",
        build="sh -c 'g++ -std=c++17 -O1 -o bot *.cpp $(pkg-config --cflags --libs cpp-httplib)'",
        packages="g++ pkg-config libcpp-httplib-dev nlohmann-json3-dev",
        built=("bot",),
    ),
    "go": Language(
        "bot.go",
        "./bot",
        ("go.mod",),
        build="go build -buildvcs=false -o bot .",
        packages="golang-go",
        built=("bot",),
    ),
    "rust": Language(
        "bot.rs",
        "./target/release/bot",
        ("Cargo.toml", "build.sh"),
        build="sh build.sh",
        packages="cargo librust-tiny-http-dev librust-serde-json-dev librust-serde-derive-dev",
        built=("target",),
    ),
}
SUFFIXES = {Path(each.program).suffix: name for name, each in LANGUAGES.items()}
_PUBLIC_CLASS = re.compile(rb"(?m)^public (?:final )?class (\w{1,100})")
_COMMON = ("bot.toml", "README.md", ".github/workflows/check.yml")


def starter_files(language: str) -> dict[str, str]:
    """Each file's text, by its path in the bot's folder."""
    chosen, source = LANGUAGES[language], _arena_source()
    ignore = (".gitignore",) if chosen.built else ()
    return {
        path: _template(path).render(language=language, source=source, **chosen._asdict())
        for path in (chosen.program, *chosen.extras, *_COMMON, *ignore)
    }


def folder_around(suffix: str, code: bytes) -> dict[str, bytes]:
    """The files that make a bot of one source file: it takes the place of a starter's program."""
    language = SUFFIXES[suffix]
    chosen = LANGUAGES[language]
    # Java wants a file named after its public class.
    if language == "java" and (named := _PUBLIC_CLASS.search(code)):
        chosen = _java(named[1].decode())
    return {chosen.program: code} | {
        path: _template(path).render(language=language, **chosen._asdict()).encode()
        for path in (*chosen.extras, "bot.toml")
    }


def _arena_source() -> str:
    """The git URL and commit that pip installed this arena from, if others can reach them."""
    with suppress(metadata.PackageNotFoundError, KeyError, ValueError):
        record = metadata.distribution("skipbo-arena").read_text("direct_url.json")
        origin = json.loads(record or "{}")
        if origin["url"].startswith("https://") and "@" not in origin["url"]:  # no credentials
            return f"{origin['url']}@{origin['vcs_info']['commit_id']}"
    return ""


def _template(path: str) -> Template:
    source = files(__name__) / "templates" / f"{Path(path).name.lstrip('.')}.jinja"
    # Workflows have a use of their own for double braces.
    template: Template = Template(
        source.read_text(encoding="utf-8"),
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return template


def write_starter(folder: Path, language: str) -> list[Path]:
    """Writes all of the files, or none."""
    texts = {folder / path: text for path, text in starter_files(language).items()}
    if obstacles := dict.fromkeys(str(each) for path in texts for each in _in_the_way_of(path)):
        raise ArenaError(
            f"nothing was written, because this is in the way: {', '.join(obstacles)}. "
            "Give a new folder, as in: arena new my-bot"
        )
    written: list[Path] = []
    try:
        for path, text in texts.items():
            with explaining_write_errors(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("x", encoding="utf-8", newline="\n") as file:
                    written.append(path)
                    file.write(text)
    except BaseException:
        for path in written:
            with suppress(OSError):
                path.unlink()
        raise
    return written


def _in_the_way_of(path: Path) -> list[Path]:
    no_folders = [each for each in path.parents if not os.path.isdir(each)]  # noqa: PTH112
    return [each for each in (path, *no_folders) if os.path.lexists(each)]
