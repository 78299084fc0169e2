"""Reads bots from a tournament file's `[[bots]]` tables, and from folders with a bot.toml."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from arena.bots.entrant import Entrant, Hosted, Launched, Sample
from arena.config.bot_dirs import BOT_FILE
from arena.config.files import read_toml
from arena.config.model import check_bot_count
from arena.config.schema import BotFile, BotTable, only_one_of, read_secret, read_table
from arena.config.values import check_name, for_this_system, read_command
from arena.system.errors import ArenaError, quoted, within


def read_bot_tables(
    tables: Any, folder: Path, *, need_secrets: bool, unplayable: dict[str, str] | None = None
) -> Iterator[tuple[str, Entrant]]:
    """Yield each bot, with the place where it was entered.

    With `need_secrets`, a bot whose token or folder is missing is refused. If `unplayable` is
    given, the refusal is put into that dictionary instead, under the bot's name.
    """
    if not isinstance(tables, list):
        raise ArenaError("bots: start each bot with a line [[bots]], in double brackets.")
    check_bot_count(len(tables))
    for number, values in enumerate(tables, 1):
        place = f"[[bots]] number {number}"
        name = values.get("name") if isinstance(values, dict) else None
        with within(f"{place} ({quoted(name)})" if isinstance(name, str) else place):
            table = read_table(values, BotTable)
            bot = _bot_of_table(table, folder)
            try:
                if need_secrets:
                    _refuse_unplayable(table, folder)
            except ArenaError as error:
                if unplayable is None:
                    raise
                unplayable[bot.name] = str(error)
        yield place, bot


def _bot_of_table(table: BotTable, folder: Path) -> Entrant:
    if table.name is None:
        raise ArenaError('name is missing. Add a line such as name = "Otters"')
    if not only_one_of(table, "url", "command", "sample"):
        raise ArenaError("url, command or sample is missing. Add the one that reaches this bot.")
    if table.cwd and table.command is None:
        raise ArenaError("cwd is the folder that a command runs in. Remove it, or add one.")
    bot = _entrant(table, table.name, folder / (table.cwd or ""))
    token = read_secret(table, "token", needed=False)
    return structs.replace(bot, token=token, token_env=table.token_env)


def _refuse_unplayable(table: BotTable, folder: Path) -> None:
    if table.cwd and not os.path.isdir(folder / table.cwd):  # noqa: PTH112
        raise ArenaError(
            f"cwd: there is no folder {quoted(table.cwd)}. "
            "Paths start from the tournament file's folder."
        )
    read_secret(table, "token", needed=True)


def read_bot_folder(folder: Path, warnings: list[str] | None = None) -> Entrant:
    """Return the bot that `folder`'s bot.toml describes. Its command runs in that folder."""
    with within(folder / BOT_FILE):
        if not os.path.lexists(folder / BOT_FILE) and os.path.isdir(folder):  # noqa: PTH112
            raise ArenaError(f"there is no such file. {_advice(folder)}")
        values = read_toml(folder / BOT_FILE, [] if warnings is None else warnings)
        table = read_table(values, BotFile)
        if not only_one_of(table, "command", "url"):
            raise ArenaError(f"command or url is missing. {_advice(folder)}")
        if (name := table.name) is None:
            # A symbolic link gives the bot the link's name, and not its target's. macOS may store
            # accents decomposed.
            own_name = folder.name if folder.name not in ("", "..") else folder.resolve().name
            with within("name (by default the folder's)"):
                name = check_name(unicodedata.normalize("NFC", own_name))
        bot = _entrant(table, name, folder)
    if not isinstance(bot, Launched):
        return bot
    build = bot.build and for_this_system(bot.build, folder)
    return structs.replace(bot, command=for_this_system(bot.command, folder), build=build)


def _advice(folder: Path) -> str:
    from arena.config.projects import advice_on_bot_file  # slow to import, as it loads the SDK

    return advice_on_bot_file(folder)


def _entrant(table: BotFile, name: str, cwd: Path) -> Entrant:
    """Return the bot that `table` describes, by its URL, its sample's name or its command."""
    common: dict[str, Any] = {"name": name, "concurrency": table.concurrency}
    common["requests_per_minute"] = table.requests_per_minute
    if table.build is not None and table.command is None:
        raise ArenaError("build prepares a bot that has a command. Remove it, or add one.")
    if table.url:
        return Hosted(url=table.url, **common)
    if isinstance(table, BotTable) and table.sample:
        return Sample(sample=table.sample, **common)
    with within("build"):
        common["build"] = None if table.build is None else read_command(table.build)
    return Launched(command=read_command(table.command), cwd=os.path.realpath(cwd), **common)
