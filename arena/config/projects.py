"""Suggests a bot.toml for a project that has none, from the files in its folder."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from arena.config.bot_dirs import BOT_FILE, near_miss
from arena.sdk.starters import LANGUAGES, java_language
from arena.sdk.starters.single_files import (
    is_python_server,
    python_object_to_serve,
    read_java,
    serving_command,
)
from arena.system.text import printable_lines, shorten

# These folders hold libraries, tests and what builds made, and so not the bot's own program.
_SKIPPED = re.compile(r"\..*|node_modules|vendor|v?env|target|build|dist|out|tests?|__\w+__")
_LIKELY_STEMS = ("bot", "main", "__main__", "server", "app", "index")
_MOST_FOLDERS, _MOST_FILES, _MOST_READ_BYTES = 200, 200, 1 << 16


class _Suggestion(NamedTuple):
    """The lines to suggest for a bot.toml, and a remark to go before them."""

    language: str
    command: str
    build: str = ""
    remark: str = ""


class _Project:
    """The files of a contestant's folder.

    Links are skipped, because a suggestion may quote a file, and a link could lead to a file
    outside the folder.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, files = folder, list[PurePosixPath]()
        for parent, folders, names in islice(os.walk(folder), _MOST_FOLDERS):
            folders[:] = sorted(each for each in folders if not _SKIPPED.fullmatch(each))
            place = PurePosixPath(Path(parent).relative_to(folder).as_posix())
            paths = (Path(parent, name) for name in names)
            files += [
                place / each.name for each in paths if each.is_file() and not each.is_symlink()
            ]
        # The likeliest to be the program come first.
        self.files = sorted(
            files, key=lambda file: (file.stem.lower() not in _LIKELY_STEMS, len(file.parts), file)
        )

    def has(self, name: str | PurePosixPath) -> bool:
        return PurePosixPath(name) in self.files

    def text(self, name: str | PurePosixPath) -> str:
        """Return the start of the file, or nothing if there is no such file."""
        with suppress(OSError):
            if self.has(name):
                with (self._folder / name).open("rb") as file:
                    return file.read(_MOST_READ_BYTES).decode("utf-8-sig", errors="replace")
        return ""

    def sources(self, *suffixes: str) -> list[PurePosixPath]:
        return [file for file in self.files if file.suffix in suffixes][:_MOST_FILES]

    def program(self, suffixes: tuple[str, ...], is_it: Callable[[str], object]) -> PurePosixPath:
        """Return the file with one of `suffixes` that is likeliest to be the bot's program.

        A file whose text passes `is_it` is preferred. Among equals, the order of `files` decides.
        """
        sources = self.sources(*suffixes)
        return next((file for file in sources if is_it(self.text(file))), sources[0])


def advice_on_bot_file(folder: Path) -> str:
    """Return what to do about a missing bot.toml, or one with no command.

    If the advice suggests content for the bot.toml, that content starts on its second line.
    """
    project = _Project(folder)
    if os.path.lexists(folder / BOT_FILE):
        return _suggestion(project)
    if (hint := near_miss(folder)) is None:
        return f"Add one. {_suggestion(project)}"
    if any(file.name.lower().startswith(BOT_FILE) for file in project.files):
        return hint
    return f"{hint} Otherwise add one. {_suggestion(project)}"


def _suggestion(project: _Project) -> str:
    """Return advice on the bot.toml, for the language that most of the project's files are in."""
    counts = Counter(_SUGGESTERS[file.suffix] for file in project.sources(*_SUGGESTERS))
    if not counts:
        return (
            'It needs a line command = "...", which starts the bot\'s server, and may have a line '
            'build = "...", which runs first.'
        )
    found = counts.most_common(1)[0][0](project)
    keys = {"build": found.build, "command": found.command}
    lines = [
        f"{key} = {json.dumps(text, ensure_ascii=False)}" for key, text in keys.items() if text
    ]
    start = f"{found.remark} For this {found.language} project, try:".strip()
    return printable_lines(shorten("\n".join([start, *lines]), 2000))


def _words(*paths: str | PurePosixPath) -> str:
    return shlex.join(map(str, paths))


def _python(project: _Project) -> _Suggestion:
    file = project.program((".py",), is_python_server)
    if not is_python_server(project.text(file)):
        file = project.program((".py",), python_object_to_serve)
    module = None
    if file.parent.name and project.has(file.parent / "__init__.py"):  # it is part of a package
        parts = file.with_suffix("").parts
        module = ".".join(parts[parts[0] == "src" and project.has("pyproject.toml") :])
    if name := python_object_to_serve(project.text(file)):
        return _Suggestion("Python", serving_command(module or str(file), name))
    return _Suggestion("Python", f"$PYTHON {_words('-m', module) if module else _words(file)}")


def _node(project: _Project) -> _Suggestion:
    scripts: Any = {}
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        scripts = dict(json.loads(project.text("package.json"))["scripts"])
    file = project.program(_NODE_SUFFIXES, lambda text: "PORT" in text)
    build = "npm run build" if "build" in scripts else ""
    if file.suffix != ".ts":
        return _Suggestion("JavaScript", f"node {_words(file)}", build)
    remark = (
        "The build needs the compiler in node_modules. If that is too large to hand in, build at "
        "home and leave out the line build."
    )
    if "start" in scripts:
        return _Suggestion("TypeScript", "npm start", build, remark)
    if out := _typescript_setting(project, "outDir"):
        shared = Path(os.path.commonpath([each.parent for each in project.sources(".ts")]))
        root = PurePosixPath(_typescript_setting(project, "rootDir") or shared.as_posix())
        file = out / (file.relative_to(root) if root in file.parents else file)
    build = build or ("npx tsc" if project.has("tsconfig.json") else f"npx tsc {_words(file)}")
    return _Suggestion("TypeScript", f"node {_words(file.with_suffix('.js'))}", build, remark)


def _typescript_setting(project: _Project, key: str) -> str | None:
    """Return a path from tsconfig.json, which may have comments, and so is no JSON."""
    text = re.sub(r"(?m)^[ \t]*//.*", "", project.text("tsconfig.json"))
    found = re.search(rf'"{key}": *"([^"\n]*)"', text)
    return found and found[1]


def _java(project: _Project) -> _Suggestion:
    file = project.program((".java",), lambda text: read_java(text).main_type)
    declared = read_java(project.text(file))
    depth = len(declared.package.split(".")) if declared.package else 0
    root = file.parents[min(depth, len(file.parents) - 1)]
    folders = {f"{jar.parent}/*" for jar in project.sources(".jar") if jar.parent.name != "wrapper"}
    if any(each.is_relative_to("src/main/resources") for each in project.files):
        folders.add("src/main/resources")
    main = declared.qualified(declared.main_type or file.stem)
    java = java_language(str(file), main, str(root), sorted(folders - {"lib/*"}))
    remark = ""
    if project.has("pom.xml"):
        remark = (
            "Maven needs a network for its plugins, and javac does not. Copy your libraries into "
            'lib with mvn dependency:copy-dependencies "-DoutputDirectory=lib".'
        )
    elif project.has("build.gradle") or project.has("build.gradle.kts"):
        remark = "Gradle needs a network, and javac does not. Copy your libraries' jars into lib."
    return _Suggestion("Java", java.command, java.build, remark)


def _go(project: _Project) -> _Suggestion:
    file = project.program((".go",), lambda text: "func main(" in text)
    if project.has("go.mod"):
        package = _words(f"./{file.parent}" if file.parent.name else ".")
    else:
        package = _words(*(each for each in project.sources(".go") if each.parent == file.parent))
    starter = LANGUAGES["go"]
    return _Suggestion("Go", starter.command, starter.build.removesuffix(".") + package)


def _rust(project: _Project) -> _Suggestion:
    if not project.has("Cargo.toml"):
        file = project.program((".rs",), lambda text: "fn main(" in text)
        return _Suggestion(
            "Rust", "./bot.exe", f"rustc -O --edition 2021 -o bot.exe {_words(file)}"
        )
    name, manifest = "bot", project.text("Cargo.toml")
    for table in ("[package]", "[[bin]]"):  # the second overrides the first
        if found := re.search(r'(?m)^name *= *"([\w-]+)"', manifest.partition(table)[2]):
            name = found[1]
    return _Suggestion("Rust", f"./target/release/{name}", "cargo build --release")


def _c(project: _Project) -> _Suggestion:
    sources = project.sources(*_C_SUFFIXES)
    is_c = all(file.suffix == ".c" for file in sources)
    language = "C" if is_c else "C++"
    if target := re.search(r"add_executable\( *([\w-]+)", project.text("CMakeLists.txt")):
        build = "sh -c 'cmake -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build'"
        return _Suggestion(language, f"./build/{target[1]}", build)
    if target := re.search(r"(?m)^(?!all\b|clean\b)([\w-]+) *:(?!=)", project.text("Makefile")):
        return _Suggestion(language, f"./{target[1]}", "make")
    compiler = "gcc" if is_c else "g++ -std=c++20"
    return _Suggestion(language, "./bot", f"{compiler} -O2 -I. -o bot {_words(*sources)} -lm")


_NODE_SUFFIXES, _C_SUFFIXES = (".ts", ".js", ".mjs", ".cjs"), (".c", ".cc", ".cpp", ".cxx")
_SUGGESTERS: dict[str, Callable[[_Project], _Suggestion]] = {
    ".py": _python,
    ".java": _java,
    ".go": _go,
    ".rs": _rust,
    **dict.fromkeys(_NODE_SUFFIXES, _node),
    **dict.fromkeys(_C_SUFFIXES, _c),
}
