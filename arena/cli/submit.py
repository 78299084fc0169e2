"""`arena submit`: uploads a bot, and waits for its build and check."""

import time
from pathlib import Path
from typing import TypeVar

import click
import httpx
import msgspec

from arena.cli import FAILED, say
from arena.cli.link import read_link
from arena.config.unpacking import UploadLimits, pack
from arena.errors import ArenaError, within
from arena.text import printable_lines

_POLL_S = 0.5
_MOST_MISSES = 20  # polls in a row that get no answer
_Answer = TypeVar("_Answer")


class _Status(msgspec.Struct):
    number: int
    state: str
    verdict: str
    log: str
    in_use: bool = True


class _Readiness(msgspec.Struct):
    max_bytes: int


class _Refusal(msgspec.Struct):
    error: str


class _NoAnswer(ArenaError):
    pass


@click.command("submit")
@click.argument("link")
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.pass_context
def command(context: click.Context, link: str, folder: Path) -> None:
    """Upload FOLDER as the bot of the team whose private link is LINK.

    The site builds and checks it, and it becomes the team's bot if it passes. FOLDER may also be a
    zip, a tar or one source file. With - for LINK, the link is read from the variable ARENA_LINK.

    Exit codes: 0 it passed, 1 it failed, 2 a dead link or bad input.
    """
    site, secret = read_link(link)
    address = f"{site}/team/{secret}/upload"
    with httpx.Client(timeout=60, headers={"Accept": "application/json"}) as client:
        readiness = _decoded(_ask(client, "GET", address), _Readiness)
        name, content = _read(folder, UploadLimits(readiness.max_bytes >> 20))
        status = _decoded(_ask(client, "PUT", address, name, content), _Status)
        status = _wait(client, f"{address}/{status.number}", status)
    click.echo(printable_lines("\n".join(filter(None, [status.log, status.verdict]))))
    if status.state != "passed":
        context.exit(FAILED)
    if status.in_use:
        click.echo(f"Upload {status.number} is now your team's bot.")
    else:
        click.echo(f"Upload {status.number} passed, but your team has since chosen another bot.")


def _read(path: Path, limits: UploadLimits) -> tuple[str, bytes]:
    """Return the name and the content of the file to upload. A folder is zipped."""
    with within(path):
        try:
            if path.is_dir():
                name, (content, note) = f"{path.resolve().name}.zip", pack(path, limits)
                if note:
                    say(note)
            else:
                with path.open("rb") as file:
                    name, content = path.name, file.read(limits.upload_bytes + 1)
        except (OSError, UnicodeError) as error:
            raise ArenaError(f"cannot read it: {error}") from None
        if len(content) > limits.upload_bytes:
            raise limits.too_large()
    return name, content


def _wait(client: httpx.Client, address: str, status: _Status) -> _Status:
    said, misses = "", 0
    while status.state == "checking":
        if status.verdict != said:
            say(said := status.verdict)
        time.sleep(_POLL_S)
        try:
            status, misses = _decoded(_ask(client, "GET", address), _Status), 0
        except _NoAnswer as error:
            if (misses := misses + 1) == _MOST_MISSES:
                raise ArenaError(f"{error} The team's page will have the result.") from None
    return status


def _ask(
    client: httpx.Client, method: str, address: str, name: str = "", content: bytes | None = None
) -> httpx.Response:
    """No message repeats the address, which is the team's password."""
    try:
        query = {"name": name} if name else None
        response = client.request(method, address, params=query, content=content)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise _NoAnswer(f"cannot reach the site: {error or type(error).__name__}.") from None
    if response.is_success:
        return response
    try:
        raise ArenaError(msgspec.json.decode(response.content, type=_Refusal).error)
    except msgspec.DecodeError:
        if response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
            raise ArenaError(
                "the upload is within the tournament's limit, but was refused as too large, "
                "probably by a proxy before the site. Tell the organiser."
            ) from None
        raise _NoAnswer(
            f"the site answered {response.status_code} {response.reason_phrase}. "
            "Check the link, or ask the organiser."
        ) from None


def _decoded(response: httpx.Response, kind: type[_Answer]) -> _Answer:
    try:
        return msgspec.json.decode(response.content, type=kind)
    except msgspec.DecodeError:
        raise _NoAnswer("what answered is no arena. Check the link.") from None
