"""The steps that put a sandboxed bot's packages in place, before its own build."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from arena.bots.entrant import Launched
from arena.bots.sandbox.languages import installed
from arena.bots.sandbox.orders import PACKAGES

_PIP = ("$PYTHON", "-m", "pip", "install", "--no-cache-dir", "--disable-pip-version-check")
_MOST_MANIFEST_BYTES = 1 << 14  # tomllib's cost can grow with the square of a file's size

Step = tuple[str, ...]


def package_steps(bot: Launched, folder: Path, has_network: bool) -> list[Step]:
    """Return the commands to run in the sandbox first. `folder` has the bot's files."""
    return [*(_pip(folder) if has_network else ()), *_npm(bot, folder, has_network)]


def _pip(folder: Path) -> list[Step]:
    wanted = ["-r", "requirements.txt"] if _is_plain_file(folder / "requirements.txt") else []
    # Beside a pyproject.toml, a requirements.txt is usually the same list with pinned versions.
    wanted += _declared_dependencies(folder / "pyproject.toml", can_build=not wanted)
    return [(*_PIP, "--upgrade", "--target", PACKAGES, *wanted)] if wanted else []


def _declared_dependencies(file: Path, *, can_build: bool) -> list[str]:
    """Return pip's arguments for what a pyproject.toml depends on."""
    if not _is_plain_file(file):
        return []
    # Where the list cannot be read here, pip installs the project itself, and says what is wrong.
    whole_project = ["."] if can_build else []
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        if file.stat().st_size <= _MOST_MANIFEST_BYTES:
            values: Any = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            project, poetry = values.get("project", {}), values.get("tool", {}).get("poetry", {})
            if listed := project.get("dependencies"):
                return ["--", *map(str.strip, listed)]
            if "dependencies" not in [*project.get("dynamic", ()), *poetry]:
                return []
    return whole_project


def _npm(bot: Launched, folder: Path, has_network: bool) -> list[Step]:
    if not (_is_plain_file(folder / "package.json") and installed("npm")):
        return []
    names = {path.name for path in folder.iterdir()}
    if "node_modules" not in names:
        installs_itself = not {"install", "ci"}.isdisjoint(" ".join(bot.build or ()).split())
        return [("npm", "install")] if has_network and not installs_itself else []
    # node_modules/.bin has links to the packages' tools, which uploads and most copies lose.
    may_use_tools = bot.build is not None or bot.command[0] != "node"
    return [("npm", "rebuild", "--ignore-scripts")] if may_use_tools else []


def _is_plain_file(path: Path) -> bool:
    """A contestant's link may lead to a file of the organiser's, so it is not followed."""
    return not path.is_symlink() and path.is_file()
