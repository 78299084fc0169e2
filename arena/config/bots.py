"""Bots from `[[bots]]` tables, and from folders with a `bot.toml`."""

import glob
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from arena.bots.entrant import Entrant, Hosted, Launched, Sample
from arena.config.commands import read_command
from arena.config.files import read_toml
from arena.config.model import check_bot_count
from arena.config.schema import BotFile, BotTable, only_one_of, read_secret, read_table
from arena.config.values import check_name, check_path
from arena.errors import ArenaError, quoted, within

BOT_FILE = "bot.toml"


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
            bot = _bot_of_table(read_table(values, BotTable), folder, need_secrets)
        yield place, bot


def _bot_of_table(table: BotTable, folder: Path, need_secrets: bool) -> Entrant:
    if table.name is None:
        raise ArenaError('name is missing. Add a line such as name = "Otters"')
    if not only_one_of(table, "url", "command", "sample"):
        raise ArenaError("url, command or sample is missing. Add the one that reaches this bot.")
    if table.cwd and table.command is None:
        raise ArenaError("cwd is the folder that a command runs in. Remove it, or add one.")
    # Like a secret, the folder is needed only for playing.
    if table.cwd and need_secrets and not os.path.isdir(folder / table.cwd):  # noqa: PTH112
        raise ArenaError(
            f"cwd: there is no folder {quoted(table.cwd)}. "
            "Paths start from the tournament file's folder."
        )
    bot = _entrant(table, table.name, folder / (table.cwd or ""))
    token = read_secret(table, "token", needed=need_secrets)
    return structs.replace(bot, token=token, token_env=table.token_env)


def read_bot_folder(folder: Path, warnings: list[str] | None = None) -> Entrant:
    """The bot that `folder`'s bot.toml describes. Its command runs in that folder."""
    with within(folder / BOT_FILE):
        values = read_toml(folder / BOT_FILE, [] if warnings is None else warnings)
        table = read_table(values, BotFile)
        if not only_one_of(table, "command", "url"):
            raise ArenaError('command or url is missing. Add a line like command = "node bot.js"')
        if (name := table.name) is None:
            # A symbolic link gives its own name, and macOS may store accents decomposed.
            own_name = folder.name if folder.name not in ("", "..") else folder.resolve().name
            with within("name (by default the folder's)"):
                name = check_name(unicodedata.normalize("NFC", own_name))
        return _entrant(table, name, folder)


def _entrant(table: BotFile, name: str, cwd: Path) -> Entrant:
    common: dict[str, Any] = {"name": name, "concurrency": table.concurrency}
    common["requests_per_minute"] = table.requests_per_minute
    if table.url:
        return Hosted(url=table.url, **common)
    if isinstance(table, BotTable) and table.sample:
        return Sample(sample=table.sample, **common)
    return Launched(command=read_command(table.command), cwd=os.path.realpath(cwd), **common)


def find_bot_folders(patterns: tuple[str, ...], folder: Path) -> list[Path]:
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
    # A folder of submissions may be empty yet. Any other pattern that finds nothing is a typo.
    parent = re.fullmatch(r"(.*/)?\*+", pattern)
    if not files and not (parent and os.path.isdir(folder / (parent[1] or ""))):  # noqa: PTH112
        raise ArenaError(
            f"no folder that matches {quoted(pattern)} holds a {BOT_FILE}. Write it like "
            '"submissions/*", starting from the tournament file\'s folder.'
        )
    return sorted((folder / file).parent for file in files)
