"""Decides which bots are sandboxed, and refuses folders that would show them private files.

A sandboxed bot can read all of its own folder, and the folders of the language runtimes. So nothing
private may lie in those: no tournament file, no store (a round's database of results), no teams
file and no other bot.
"""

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
    """Return which of the tournament file's bots are sandboxed.

    By default that is the contestants' code: the uploads, and the folders of `bot_dirs`.
    """
    if file.sandbox is None:
        return "folders" if file.bot_dirs else "uploads"
    return "all" if file.sandbox.enabled else "uploads"


def sandbox_limits(file: TournamentFile) -> Sandbox:
    """Return the limits under [sandbox], which hold for uploads even with `enabled = false`."""
    keys = asdict(file.sandbox or SandboxTable())
    del keys["enabled"]
    return Sandbox(**keys)


def refuse_without_sandbox(tournament: Tournament) -> None:
    """Raise `ArenaError` if a bot needs the sandbox, and this machine has none.

    The bots that teams uploaded are not checked here.
    """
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
    """The paths that a sandboxed bot must not see, such as the store and other bots' folders.

    `paths` maps each path to a description of it, for error messages.
    """

    def __init__(self, paths: Mapping[Path, str]) -> None:
        # By folder: the owner and the description of each private path at or below that folder. The
        # owner is a bot, or None.
        self._in: defaultdict[Path, list[tuple[Entrant | None, str]]] = defaultdict(list)
        for path, what in paths.items():
            self._add(path, None, what)

    def add_bot(self, bot: Entrant, folder: Path | None = None) -> None:
        """Make a bot's folder private to that bot. `folder` is used if the bot has no command."""
        if folder := Path(bot.cwd) if isinstance(bot, Launched) else folder:
            self._add(folder, bot, f"another bot, {quoted(bot.name)}")

    def _add(self, path: Path, owner: Entrant | None, what: str) -> None:
        for folder in (real := Path(os.path.realpath(path)), *real.parents):
            self._in[folder].append((owner, what))

    def sandboxed(self, bot: Entrant, sandbox: Sandbox) -> Entrant:
        """Return `bot` with the sandbox's limits. Refuse it if its folder holds a private path."""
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
    """Refuse a private path that lies in a folder that every sandboxed bot can see."""
    for path, what in private.items():
        if runtime := runtime_holding(path):
            raise ArenaError(f"{what} is in {runtime}, which every sandboxed bot sees. Move it.")


def refuse_linked_bot_file(folder: Path) -> None:
    """Refuse a bot.toml that is a link out of its folder.

    The arena reads this file outside the sandbox, and its error messages may quote it.
    """
    if not Path(os.path.realpath(folder / BOT_FILE)).is_relative_to(os.path.realpath(folder)):
        raise ArenaError(
            f"{folder / BOT_FILE} is a link that leads out of its folder, which the sandbox does "
            "not allow. Put the file itself there."
        )


def refuse_nested(one: Entrant, other: Entrant) -> None:
    """Refuse two bots on a command line if a sandboxed bot's folder holds the other's folder.

    They may have the same folder, so that a bot can play itself.
    """
    for outer, inner in ((one, other), (other, one)):
        if isinstance(outer, Launched) and outer.sandbox and isinstance(inner, Launched):
            private = Private({})
            if os.path.realpath(outer.cwd) != os.path.realpath(inner.cwd):
                private.add_bot(inner)
            private.sandboxed(outer, outer.sandbox)


def distrusted(bot: Entrant, allow_networks: tuple[str, ...]) -> Entrant:
    """Return a bot from a contestant's bot.toml, with its URL marked as untrusted.

    Such a URL may only lead to a public address, or into `allow_networks`.
    """
    if isinstance(bot, Hosted):
        return replace(bot, trusted=False, allow_networks=allow_networks)
    return bot
