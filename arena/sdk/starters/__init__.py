"""The starter bots that `arena new` writes.

A *starter* is a small working bot in one language, which a contestant goes on to edit.
"""

import json
import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Template

from arena.system.errors import ArenaError
from arena.system.files import explaining_write_errors


class Language(NamedTuple):
    """How the starter of one language is built and run. Its commands work on every system."""

    program: str  # the name of its source file
    command: str
    extras: tuple[str, ...] = ()  # the other files that it needs
    build: str = ""
    packages: str = ""  # the Debian and Ubuntu packages that let it build and run with no network
    built: tuple[str, ...] = ()  # what the build leaves in the folder


def java_language(
    program: str, main_class: str, sources: str = ".", more_class_path: Sequence[str] = ()
) -> Language:
    """Return the Java starter's way to build and run the file `program`."""
    libraries = ":".join(["/usr/share/java/gson.jar", "lib/*", *more_class_path])
    build = ["-encoding", "UTF-8", "-cp", f"{sources}:{libraries}", "-d", "classes", program]
    run = ["-cp", f"classes:{libraries}", "-XX:+UseSerialGC", "-Xmx256m", main_class]
    return Language(
        program,
        f"java {shlex.join(run)}",
        build=f"javac {shlex.join(build)}",
        packages="default-jdk-headless libgoogle-gson-java",
        built=("classes",),
    )


LANGUAGES = {
    "python": Language("bot.py", "$PYTHON bot.py", ("requirements.txt",)),
    "javascript": Language("bot.js", "node bot.js"),
    "java": java_language("Bot.java", "Bot"),
    "cpp": Language(
        "bot.cpp",
        "./bot",
        ("build.py",),
        build="$PYTHON build.py",
        packages="g++ pkg-config libcpp-httplib-dev nlohmann-json3-dev",
        built=("bot", "bot.exe"),
    ),
    "go": Language(
        "bot.go",
        "./bot.exe",
        ("go.mod",),
        build="go build -buildvcs=false -o bot.exe .",
        packages="golang-go",
        built=("bot.exe",),
    ),
    "rust": Language(
        "bot.rs",
        "./target/release/bot",
        ("Cargo.toml", "build.py"),
        build="$PYTHON build.py",
        packages="cargo librust-tiny-http-dev librust-serde-json-dev librust-serde-derive-dev",
        built=("target",),
    ),
}
_COMMON = ("bot.toml", "README.md", ".github/workflows/check.yml")


def starter_files(language: str) -> dict[str, str]:
    """Return the text of each of the starter's files, by its path in the bot's folder."""
    chosen = LANGUAGES[language]
    ignore = (".gitignore",) if chosen.built else ()
    paths = (chosen.program, *chosen.extras, *_COMMON, *ignore)
    return {path: render(path, language, chosen) for path in paths}


def render(path: str, language: str, chosen: Language) -> str:
    """Return the text of one of a starter's files."""
    return _template(path).render(language=language, source=_arena_source(), **chosen._asdict())


def _arena_source() -> str:
    """Return the git URL and commit that this arena was installed from.

    Return "" unless it was installed from an https URL with no credentials in it.
    """
    with suppress(metadata.PackageNotFoundError, KeyError, ValueError):
        record = metadata.distribution("skipbo-arena").read_text("direct_url.json")
        origin = json.loads(record or "{}")
        if origin["url"].startswith("https://") and "@" not in origin["url"]:  # no credentials
            return f"{origin['url']}@{origin['vcs_info']['commit_id']}"
    return ""


def _template(path: str) -> Template:
    source = files(__name__) / "templates" / f"{Path(path).name.lstrip('.')}.jinja"
    # GitHub's workflow files use double braces themselves, so variables are marked by << >>.
    template: Template = Template(
        source.read_text(encoding="utf-8"),
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return template


def write_starter(folder: Path, language: str) -> list[Path]:
    """Write a starter into `folder`, and return the paths of its files.

    If any file cannot be written, none of them is left behind.
    """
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
    """Return what stops `path` from being created: itself, or a parent that is not a folder."""
    no_folders = [each for each in path.parents if not os.path.isdir(each)]  # noqa: PTH112
    return [each for each in (path, *no_folders) if os.path.lexists(each)]
