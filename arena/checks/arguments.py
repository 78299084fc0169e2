"""This module reads the command-line arguments that name bots, variants and limits.

`arena check`, `compare`, `play` and `connect` share this module.
"""

import dataclasses
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from arena.bots.diagnosis import explain_command
from arena.bots.entrant import (
    DEFAULT_LIMITS,
    SAMPLE_BOTS,
    Entrant,
    Function,
    Hosted,
    Launched,
    Limits,
    Sample,
)
from arena.config.bots import read_bot_folder
from arena.config.sandboxing import (
    Private,
    distrusted,
    refuse_linked_bot_file,
    require_sandbox_for,
)
from arena.config.tournament_file import read_settings, sandboxed_folders
from arena.config.values import check_token, check_url, preset_named, split_command
from arena.rules import PRESETS, Rules
from arena.sandbox.spec import Sandbox
from arena.system.errors import ArenaError, did_you_mean, quoted
from arena.system.text import name_key, shorten

_BARE_ADDRESS = re.compile(r"(localhost|[\w-]+(\.[\w-]+)+|\[[\da-f:]+\]):\d+(/\S*)?")
_INTERPRETERS = {".py": "python", ".js": "node", ".mjs": "node"}


@dataclass(frozen=True)
class Conditions:
    """The terms under which a command plays its bots.

    They are a tournament file's terms, as overridden by the command-line options.
    """

    variants: tuple[Rules, ...]  # empty if none were chosen
    limits: Limits
    ca_pem: str | None = None
    secrets: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)  # from the tournament file and bot.toml files
    sandbox: Sandbox = field(default_factory=Sandbox)  # the limits of a sandboxed bot
    sandboxes_all: bool = False
    # The real paths of the sandboxed folders from the tournament file's `bot_dirs`.
    sandboxed_folders: frozenset[Path] = frozenset()
    sandboxed_by: Path | None = None  # the tournament file, unless an option asked for the sandbox
    private: dict[Path, str] = field(default_factory=dict)  # what no sandboxed bot may see
    allow_networks: tuple[str, ...] = ()

    def sandboxes(self, path: Path | None) -> bool:
        """Return whether a bot is sandboxed. `path` is its folder or its file, if it has one."""
        if self.sandboxes_all or path is None:
            return self.sandboxes_all
        return any(map(Path(os.path.realpath(path)).is_relative_to, self.sandboxed_folders))


def read_conditions(
    file: Path | None,
    names: Sequence[str],
    move_ms: int | None,
    startup_s: float | None,
    sandbox: bool = False,
) -> Conditions:
    """Return the conditions of the tournament file, if any, as overridden by the options."""
    base = Conditions((), DEFAULT_LIMITS)
    if file is not None:
        cup = read_settings(file)
        join_code = cup.registration.join_code if cup.registration else None
        secrets = filter(None, [join_code, *(bot.token for bot in cup.bots)])
        networks = cup.registration.allow_networks if cup.registration else ()
        base = Conditions(
            cup.variants,
            cup.limits,
            cup.ca_pem,
            tuple(secrets),
            [*cup.warnings],
            sandbox=cup.sandbox,
            sandboxes_all=cup.sandbox_scope == "all",
            sandboxed_folders=sandboxed_folders(file),
            sandboxed_by=file,
            private=cup.private_paths,
            allow_networks=networks,
        )
    variants = tuple(dict.fromkeys(read_variant(name, base.variants) for name in names))
    limits = replace(base.limits.with_startup(startup_s), move_ms=move_ms or base.limits.move_ms)
    if sandbox:
        base = dataclasses.replace(base, sandboxes_all=True, sandboxed_by=None)
    return dataclasses.replace(base, variants=variants or base.variants, limits=limits)


def read_variant(name: str, of_the_file: Sequence[Rules]) -> Rules:
    """Return the variant that --variant names: a variant of the tournament file, or a preset."""
    for rules in of_the_file:
        if name_key(rules.name) == name_key(name):
            return rules
    if of_the_file and name_key(name) not in PRESETS:
        choices = [*(rules.name for rules in of_the_file), *PRESETS]
        raise ArenaError(
            f'--variant "{shorten(name, 80)}" is no preset, and the tournament does not play it. '
            + did_you_mean(name[:80], choices)
        )
    return preset_named(name)


def read_bot(text: str, conditions: Conditions, token_env: str | None = None) -> Entrant:
    """Return the bot that an argument names, with its token and sandbox.

    `text` is a URL, `sample:NAME`, a folder with a bot.toml, a command line, or `FILE.py:FUNCTION`,
    whose function is then served over HTTP. Warnings about a bot.toml are added to
    `conditions.warnings`.
    """
    is_sandboxed = conditions.sandboxes(folder := bot_folder(text))
    if is_sandboxed and folder:
        refuse_linked_bot_file(folder)
    function = read_function(text, conditions)
    entrant = _served(function) if function else _entrant(text, conditions.warnings)
    if is_sandboxed:
        entrant = Private(conditions.private).sandboxed(entrant, conditions.sandbox)
        entrant = distrusted(entrant, conditions.allow_networks) if folder else entrant
        if isinstance(entrant, Launched) and conditions.sandboxed_by:
            require_sandbox_for(entrant, conditions.sandboxed_by)
    entrant = replace(entrant, token=_token(token_env), token_env=token_env)
    return replace(entrant, ca_pem=conditions.ca_pem) if isinstance(entrant, Hosted) else entrant


def read_function(text: str, conditions: Conditions) -> Function | None:
    """Return the function that `text` names, or None if it is not `FILE.py:FUNCTION`."""
    file, _, function = text.rpartition(":")
    if not file.lower().endswith(".py") or not function.isidentifier():
        return None
    if not os.path.isfile(file):  # noqa: PTH113 (never raises)
        if re.search(r"\s|://", file):  # a command line such as "arena bot a.py:choose", or a URL
            return None
        raise ArenaError(f"there is no file {quoted(file)}.")
    # The file may be a link that leads out of a contestant's folder, or into one.
    if conditions.sandboxes(Path(file)) or conditions.sandboxes(Path(file).parent):
        raise ArenaError(
            f"{quoted(text)} would run outside the sandbox, as every function does. "
            "Give the bot's folder, or leave out --sandbox and --tournament."
        )
    return Function(name=shorten(text, 80), file=os.path.realpath(file), function=function)


def _served(bot: Function) -> Launched:
    """Return a bot that serves the function with `arena bot`."""
    # -P keeps the files in the bot's folder from hiding the arena's modules.
    command = ("$PYTHON", "-P", "-m", "arena", "bot", f"{bot.file}:{bot.function}")
    return Launched(name=bot.name, command=command, cwd=str(Path(bot.file).parent))


def bot_folder(text: str) -> Path | None:
    """Return the folder that `text` names, directly or through its bot.toml, if any."""
    path = Path(text)
    if path.name == "bot.toml" and os.path.isfile(path):  # noqa: PTH113 (never raises)
        return path.parent
    return path if text and os.path.isdir(path) else None  # noqa: PTH112 (never raises)


def _entrant(text: str, warnings: list[str]) -> Entrant:
    if re.match(r"\s*[A-Za-z][\w+.-]+://", text):
        from arena.bots.http.endpoint import Endpoint  # slow to import

        parsed = Endpoint(url=(url := check_url(text))).parsed
        # The name leaves out the rest of the URL, which may hold a secret key.
        return Hosted(name=f"{parsed.scheme}://{parsed.netloc.decode()}", url=url)
    if text.lower().startswith("sample:"):
        if (name := text.lower().removeprefix("sample:")) not in SAMPLE_BOTS:
            raise ArenaError(f'"{text}" is no sample bot. {did_you_mean(name, SAMPLE_BOTS)}')
        return Sample(name=f"sample:{name}", sample=name)
    if folder := bot_folder(text):
        return read_bot_folder(folder, warnings)
    command = split_command(text)
    if len(command) == 1:
        _refuse_non_command(command[0])
    return Launched(name=shorten(text.strip(), 80), command=command)


def _refuse_non_command(word: str) -> None:
    """Raise a helpful error if a one-word command is not a program that can be run."""
    if _BARE_ADDRESS.fullmatch(word):
        raise ArenaError("a bot's URL must start with http:// or https://. Add that.")
    if shutil.which(word):
        return
    if word.lower() in SAMPLE_BOTS:
        raise ArenaError(f'there is no folder "{word}". For the sample bot, give sample:{word}')
    if os.path.isfile(word):  # noqa: PTH113 (never raises)
        if interpreter := _INTERPRETERS.get(Path(word).suffix):
            advice = f'give the command that starts {word}, in quotes: "{interpreter} {word}"'
            function = (
                f". Or name its function, as in {word}:choose" if interpreter == "python" else ""
            )
            raise ArenaError(advice + function)
        if problem := explain_command([word], Path.cwd(), None):
            raise ArenaError(f"{problem}.")
    raise ArenaError(
        f'"{shorten(word, 200)}" is no folder and no program. Give a URL, sample:NAME, a folder '
        'with a bot.toml, FILE.py:FUNCTION, or a command in quotes, such as "node bot.js".'
    )


def _token(variable: str | None) -> str | None:
    """Return the token in an environment variable, or None if no variable is named."""
    if variable is None:
        return None
    # The message leaves the variable's name out, because the usual mistake is to give the token
    # itself.
    if not (token := os.environ.get(variable, "")).strip():
        raise ArenaError(
            "the environment variable for the token is not set, or is empty. Set it, and give "
            "the option its name, without a $."
        )
    return check_token(token)
