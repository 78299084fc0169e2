"""Bots from `[[bots]]` tables, and from folders with a `bot.toml`."""

import glob
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from arena.bots.entrant import SAMPLE_BOTS, Entrant, Hosted, Launched, Sample
from arena.config.commands import check_words, split_command
from arena.config.size import check_bot_count
from arena.config.toml import Section, below_a_table, check_path, read_toml
from arena.config.values import check_name, check_token, check_url
from arena.errors import ArenaError, quoted, within

BOT_FILE = "bot.toml"
MAX_CONCURRENCY = 1 << 16

_FOLDER_KEYS = ("name", "command", "url", "concurrency")
_TABLE_KEYS = (*_FOLDER_KEYS, "sample", "cwd", "token", "token_env")
# A contestant writes bot.toml, and must not get at the organiser's secrets or folders through it.
_NOT_IN_A_FOLDER = dict.fromkeys(
    ("token", "token_env", "cwd", "sample"),
    f"A {BOT_FILE} may never hold it: remove it, or enter the bot in the tournament's [[bots]].",
)


def read_bot_tables(
    tables: Any, folder: Path, *, need_secrets: bool
) -> Iterator[tuple[str, Entrant]]:
    """Each bot, with the place where it was entered."""
    if not isinstance(tables, list):
        raise ArenaError("bots: start each bot with a line [[bots]], in double brackets.")
    check_bot_count(len(tables))
    for number, values in enumerate(tables, 1):
        place = f"[[bots]] number {number}"
        name = values.get("name") if isinstance(values, dict) else None
        with within(f"{place} ({quoted(name)})" if isinstance(name, str) else place):
            bot = _bot_of_table(below_a_table(values, _TABLE_KEYS), folder, need_secrets)
        yield place, bot


def _bot_of_table(table: Section, folder: Path, need_secrets: bool) -> Entrant:
    name = table.text("name", check_name)
    if name is None:
        raise ArenaError('name is missing. Add a line such as name = "Otters"')
    if not table.at_most_one_of("url", "command", "sample"):
        raise ArenaError("url, command or sample is missing. Add the one that reaches this bot.")
    if cwd := table.path("cwd", folder):
        if "command" not in table:
            raise ArenaError("cwd is the folder that a command runs in. Remove it, or add one.")
        # Like a secret, the folder is needed only for playing.
        if need_secrets and not os.path.isdir(cwd):  # noqa: PTH112 (never raises)
            raise ArenaError(
                f"cwd: there is no folder {quoted(table.values['cwd'])}. "
                "Paths start from the tournament file's folder."
            )
    return structs.replace(
        _entrant(table, name, cwd or folder),
        token=table.secret("token", check_token, needed=need_secrets),
        token_env=table.text("token_env"),
    )


def read_bot_folder(folder: Path) -> Entrant:
    """The bot that `folder`'s bot.toml describes. Its command runs in that folder."""
    with within(folder / BOT_FILE):
        table = Section(read_toml(folder / BOT_FILE), _FOLDER_KEYS, _NOT_IN_A_FOLDER)
        if not table.at_most_one_of("command", "url"):
            raise ArenaError('command or url is missing. Add a line like command = "node bot.js"')
        name = table.text("name", check_name)
        if name is None:
            # A link's own name counts, and macOS may spell a folder's accents apart.
            own_name = folder.name if folder.name not in ("", "..") else folder.resolve().name
            with within("name (by default the folder's)"):
                name = check_name(unicodedata.normalize("NFC", own_name))
        return _entrant(table, name, folder)


def _entrant(table: Section, name: str, cwd: Path) -> Entrant:
    most = table.integer("concurrency", 4, 1, MAX_CONCURRENCY) if "concurrency" in table else None
    if url := table.text("url", check_url):
        return Hosted(name=name, url=url, concurrency=most)
    if sample := table.choice("sample", SAMPLE_BOTS):
        return Sample(name=name, sample=sample, concurrency=most)
    return Launched(name=name, command=_command(table), cwd=os.path.realpath(cwd), concurrency=most)


def _command(table: Section) -> tuple[str, ...]:
    value = table.values["command"]
    if isinstance(value, str):
        return split_command(value)
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return check_words(value)
    raise ArenaError(
        'command must be text or a list of texts, as in "node bot.js" or ["node", "bot.js"].'
    )


def find_bot_folders(patterns: list[str], folder: Path) -> list[Path]:
    found: dict[Path, None] = {}
    with within("bot_dirs"):
        for pattern in patterns:
            found |= dict.fromkeys(_matches(check_path(pattern), folder))
        check_bot_count(len(found))
    return list(found)


def _matches(pattern: str, folder: Path) -> list[Path]:
    pattern = pattern.removesuffix(f"/{BOT_FILE}").rstrip("/")
    if pattern.count("/") > 64:
        raise ArenaError(f"{quoted(pattern)} is over 64 folders deep. Shorten it.")
    # Path.glob takes no absolute pattern.
    files = glob.glob(f"{pattern}/{BOT_FILE}", root_dir=folder, recursive=True)  # noqa: PTH207
    # A folder of submissions may be empty yet. Any other pattern that finds nothing is a slip.
    parent = re.fullmatch(r"(.*/)?\*+", pattern)
    if not files and not (parent and os.path.isdir(folder / (parent[1] or ""))):  # noqa: PTH112
        raise ArenaError(
            f"no folder that matches {quoted(pattern)} holds a {BOT_FILE}. Write it like "
            '"submissions/*", starting from the tournament file\'s folder.'
        )
    return sorted((folder / file).parent for file in files)
