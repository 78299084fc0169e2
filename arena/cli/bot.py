"""This module is `arena bot`, which serves a sample bot or a user's own bot over HTTP."""

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from arena.sdk import make_app, serve, server
from arena.sdk.server import accepts
from arena.system.errors import ArenaError, did_you_mean
from sample_bots import MODULES


@click.command("bot")
@click.argument("name")
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets others connect.")
@click.option("--port", type=click.IntRange(0, 65535), help="[default: $PORT, or else 8000]")
def bot_command(name: str, host: str, port: int | None) -> None:
    """Serve a sample bot, or your own.

    NAME is random, greedy, planner, champion or master. Or it is FILE.py:OBJECT or
    MODULE:OBJECT, such as mybot:choose, for a bot function or a WSGI app.

    If BOT_TOKEN is set, requests must carry that token.
    """
    serve(_find(name), host=host, port=port)


def _find(name: str) -> Any:
    """Return the WSGI app that the command's NAME argument stands for."""
    if (sample := name.removeprefix("sample:")) in MODULES:
        return importlib.import_module(MODULES[sample]).app
    module_name, _, path = name.rpartition(":")
    if not module_name or not path:
        raise ArenaError(
            f'"{name}" is no sample bot. {did_you_mean(name, MODULES)} '
            "For your own bot give MODULE:OBJECT, such as mybot:choose."
        )
    module = _import(module_name)
    found: Any = module
    for part in path.split("."):
        if not hasattr(found, part):
            public = [each for each in dir(found) if not each.startswith("_")]
            hint = did_you_mean(part, public) if public else ""
            raise ArenaError(f'{module_name} has no "{path}". {hint}'.strip())
        found = getattr(found, part)
    if accepts(found, arguments=1):
        return make_app(found, version=server.version_of(module))
    return found


def _import(name: str) -> ModuleType:
    """Import a module by its name or its file, or raise an error that says why that failed."""
    folder, file = Path.cwd(), Path(name).absolute()
    if is_file := name.lower().endswith(".py"):
        folder, name = file.parent, file.stem
    sys.path.insert(0, str(folder))
    try:
        if is_file and file.is_file():
            return server.import_file(file)
        return importlib.import_module(name)
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        if missing or name.startswith("."):
            raise ArenaError(f'there is no module "{name}" in {folder} or installed') from None
        raise ArenaError(f"{name} failed while it was imported:\n{_own_frames(error)}") from None


def _own_frames(error: Exception) -> str:
    """Return the traceback without the import machinery's frames, which help no bot's author."""
    report = traceback.TracebackException.from_exception(error)
    ours = (__file__, server.__file__, importlib.__file__, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return "".join(report.format()).rstrip()
