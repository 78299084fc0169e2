"""Puts bots in the sandbox, and refuses the folders that would show them too much."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from arena.bots.entrant import Entrant, Hosted, Launched, Sandbox
from arena.bots.sandbox.runtimes import runtime_holding
from arena.config.bot_dirs import BOT_FILE
from arena.errors import ArenaError, quoted

_Bot = TypeVar("_Bot", bound=Entrant)


def sandboxed(bot: _Bot, sandbox: Sandbox, private: Mapping[Path, str]) -> _Bot:
    """`private` has the real paths that no bot may see, each with what it is."""
    if not isinstance(bot, Launched):
        return bot
    folder = Path(os.path.realpath(bot.cwd))
    for path, what in private.items():
        if path.is_relative_to(folder):
            raise ArenaError(
                f"the folder of {quoted(bot.name)} holds {what}, and the sandbox shows a bot all "
                f"of its folder ({folder}). Give the bot a folder of its own."
            )
    refuse_shown({folder: f"the folder of {quoted(bot.name)}"})
    return replace(bot, sandbox=sandbox)


def folders_of(bots: Iterable[Entrant]) -> dict[Path, str]:
    return {
        Path(os.path.realpath(bot.cwd)): f"another bot, {quoted(bot.name)}"
        for bot in bots
        if isinstance(bot, Launched)
    }


def refuse_shown(private: Mapping[Path, str]) -> None:
    for path, what in private.items():
        if runtime := runtime_holding(path):
            raise ArenaError(f"{what} is in {runtime}, which every sandboxed bot sees. Move it.")


def refuse_linked_bot_file(folder: Path) -> None:
    """The arena reads this file itself, and its refusals quote it."""
    if not Path(os.path.realpath(folder / BOT_FILE)).is_relative_to(os.path.realpath(folder)):
        raise ArenaError(
            f"{folder / BOT_FILE} is a link that leads out of its folder, which the sandbox does "
            "not allow. Put the file itself there."
        )


def distrusted(bot: _Bot, allow_networks: tuple[str, ...]) -> _Bot:
    """For a bot from a contestant's bot.toml, whose URL is held to the address rule."""
    if isinstance(bot, Hosted):
        return replace(bot, trusted=False, allow_networks=allow_networks)
    return bot
