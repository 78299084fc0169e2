"""Makes a bot's folder around one source file, and finds out how a source file is started.

The files are untrusted, so they are never parsed, only searched with patterns that take linear
time.
"""

import re
import shlex
from codecs import BOM_UTF8
from typing import NamedTuple

from arena.sdk.starters import LANGUAGES, Language, java_language, render

_LANGUAGE_OF = {".py": "python", ".java": "java", ".go": "go", ".rs": "rust", ".jar": "jar"}
_LANGUAGE_OF |= dict.fromkeys((".js", ".mjs", ".cjs"), "javascript")
_LANGUAGE_OF |= dict.fromkeys((".cpp", ".cc", ".cxx"), "cpp")
SUFFIXES = tuple(sorted(_LANGUAGE_OF))

# A Python server must learn its port, from the variable PORT or through the SDK's `serve`.
_PYTHON_SERVER = re.compile(r"""(?m)^[^#\n]*?(?:["']PORT["']|\bserve\()""")
_PYTHON_APP = re.compile(r"(?m)^app(?:: ?\w+)? ?= ?(?:\w+\.){0,2}(?:make_app|Flask)\(")
_PYTHON_CHOOSE = re.compile(r"(?m)^(?:def +choose *\(|choose *=)")
_PYTHON_CODING = re.compile(rb"(?:.*\n)?[ \t]*#.*coding[:=]")
_JAVASCRIPT_MODULE = re.compile(r"""(?m)^(?:import[ {*"']+[^ (]|export\s)""")
_JAVA_TOKEN = re.compile(
    r'''//.*|/\*(?s:.*?)(?:\*/|\Z)|"""(?s:.*?)(?:"""|\Z)|"(?:\\.|[^"\\\n])*+"?|'\\?.'|'''
    r"([\w$.]++|[{};(])"
)
_JAVA_TYPES = ("class", "record", "enum", "interface")
_MOST_JAVA_CHARACTERS = 1 << 20


class JavaFile(NamedTuple):
    """What a Java source file declares."""

    package: str  # empty for none
    public_type: str | None  # which the file must be named after
    main_type: str | None  # the outermost type that has a `main` method

    def qualified(self, name: str) -> str:
        return f"{self.package}.{name}" if self.package else name


def read_java(text: str) -> JavaFile:
    """Return what the Java source `text` declares."""
    tokens = list(filter(None, _JAVA_TOKEN.findall(text[:_MOST_JAVA_CHARACTERS])))
    package, public_type, main_type = "", None, None
    current, is_public, depth = None, False, 0
    for token, following in zip(tokens, tokens[1:], strict=False):  # noqa: RUF007
        depth += (token == "{") - (token == "}")
        if depth == 0 and token == "package":
            package = following
        elif depth == 0 and token == "public":
            is_public = True
        elif depth == 0 and token in _JAVA_TYPES:
            current = following
            public_type, is_public = public_type or (current if is_public else None), False
        elif depth == 1 and (token, following) == ("void", "main"):
            main_type = current if current == public_type else main_type or current
    return JavaFile(package, public_type, main_type)


def is_python_server(text: str) -> bool:
    """Return whether the Python source `text` seems to start a server itself."""
    return bool(_PYTHON_SERVER.search(text))


def python_object_to_serve(text: str) -> str | None:
    """Return the name of the app or the function in a Python file that starts no server itself."""
    if is_python_server(text):
        return None
    return "app" if _PYTHON_APP.search(text) else "choose" if _PYTHON_CHOOSE.search(text) else None


def serving_command(module: str, name: str) -> str:
    """Return the command that serves `name` of a Python file or module, as `arena bot` does."""
    # -P keeps the files in the bot's folder from hiding the arena's modules.
    return f"$PYTHON -P -m arena bot {shlex.quote(f'{module}:{name}')}"


def needs_decoding(suffix: str, code: bytes) -> bool:
    """Return whether this is source code in an encoding that its language's tools won't expect."""
    if suffix == ".jar" or (suffix == ".py" and _PYTHON_CODING.match(code)):
        return False
    return code.decode(errors="ignore").encode() != code


def folder_around(suffix: str, code: bytes) -> dict[str, bytes]:
    """Return the files of a bot whose whole program is `code`, by their names."""
    language, code = _LANGUAGE_OF[suffix], code.removeprefix(BOM_UTF8)
    chosen = _way_to_run(language, suffix, code.decode(errors="replace"))
    others = (*chosen.extras, "bot.toml")
    return {chosen.program: code} | {
        name: render(name, language, chosen).encode() for name in others
    }


def _way_to_run(language: str, suffix: str, text: str) -> Language:
    """Return how to build and run a program: like its language's starter, where that works."""
    if language == "jar":
        return Language("bot.jar", "java -jar bot.jar")
    starter = LANGUAGES[language]
    if language == "python" and (name := python_object_to_serve(text)):
        return starter._replace(command=serving_command(starter.program, name))
    if language == "javascript" and (suffix == ".mjs" or _JAVASCRIPT_MODULE.search(text)):
        return Language("bot.mjs", "node bot.mjs")
    if language == "java":
        java = read_java(text)
        stem = java.public_type or java.main_type or "Bot"
        return java_language(f"{stem}.java", java.qualified(java.main_type or stem))
    if language == "go":  # a go.mod would hold the program to the starter's old version of Go
        return starter._replace(extras=(), build=starter.build.removesuffix(".") + starter.program)
    return starter
