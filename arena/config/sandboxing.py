"""Decides which bots are sandboxed, and refuses the folders that would show them too much."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import asdict, replace

from arena.bots.entrant import Entrant, Hosted, Launched
from arena.config.bot_dirs import BOT_FILE
from arena.config.model import SandboxScope, Tournament
from arena.config.schema import SandboxTable, TournamentFile
from arena.sandbox.runtimes import runtime_holding
from arena.sandbox.spec import Sandbox, require_sandbox
from arena.system.errors import ArenaError, quoted

_STORES = ("*.arena.db", "*.teams.db")  # of any tournament


def sandbox_scope(file: TournamentFile) -> SandboxScope:
    """Return which of a file's bots are sandboxed. By default, contestants' code is."""
    if file.sandbox is None:
        return "folders" if file.bot_dirs else "uploads"
    return "all" if file.sandbox.enabled else "uploads"


def sandbox_limits(file: TournamentFile) -> Sandbox:
    """Return the file's limits, which hold for uploads even under `enabled = false`."""
    keys = asdict(file.sandbox or SandboxTable())
    del keys["enabled"]
    return Sandbox(**keys)


def refuse_without_sandbox(tournament: Tournament) -> None:
    """Raise `ArenaError` if a bot of the tournament's file needs a sandbox, and there is none."""
    for bot in tournament.bots:
        if isinstance(bot, Launched) and not bot.of_team:
            require_sandbox_for(bot, tournament.path)


def require_sandbox_for(bot: Launched, file: Path) -> None:
    """Raise `ArenaError` if the tournament file sandboxes this bot, and there is no sandbox."""
    if bot.sandbox is not None:
        try:
            require_sandbox()
        except ArenaError as error:
            raise ArenaError(
                f"{quoted(bot.name)} must run in the sandbox, but {error} If you trust these bots "
                f"with all your files, put enabled = false under a line [sandbox] in {file}."
            ) from None


class Private:
    """What a sandboxed bot must not see, unless it is its own."""

    def __init__(self, paths: Mapping[Path, str]) -> None:
        self._in: defaultdict[Path, list[tuple[Entrant | None, str]]] = defaultdict(list)
        for path, what in paths.items():
            self._add(path, None, what)

    def add_bot(self, bot: Entrant, folder: Path | None = None) -> None:
        if folder := Path(bot.cwd) if isinstance(bot, Launched) else folder:
            self._add(folder, bot, f"another bot, {quoted(bot.name)}")

    def _add(self, path: Path, owner: Entrant | None, what: str) -> None:
        for folder in (real := Path(os.path.realpath(path)), *real.parents):
            self._in[folder].append((owner, what))

    def sandboxed(self, bot: Entrant, sandbox: Sandbox) -> Entrant:
        if not isinstance(bot, Launched):
            return bot
        folder = Path(os.path.realpath(bot.cwd))
        held = [what for owner, what in self._in[folder] if owner is not bot]
        held += [file.name for pattern in _STORES for file in folder.glob(pattern)]
        if held:
            raise ArenaError(
                f"the folder of {quoted(bot.name)} holds {held[0]}, and the sandbox shows a bot "
                f"all of its folder ({folder}). Give the bot a folder of its own."
            )
        refuse_shown({folder: f"the folder of {quoted(bot.name)}"})
        return replace(bot, sandbox=sandbox)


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


def refuse_nested(one: Entrant, other: Entrant) -> None:
    """Of two bots on a command line. One bot may play itself."""
    for outer, inner in ((one, other), (other, one)):
        if isinstance(outer, Launched) and outer.sandbox and isinstance(inner, Launched):
            private = Private({})
            if os.path.realpath(outer.cwd) != os.path.realpath(inner.cwd):
                private.add_bot(inner)
            private.sandboxed(outer, outer.sandbox)


def distrusted(bot: Entrant, allow_networks: tuple[str, ...]) -> Entrant:
    """For a bot from a contestant's bot.toml, whose URL is held to the address rule."""
    if isinstance(bot, Hosted):
        return replace(bot, trusted=False, allow_networks=allow_networks)
    return bot
