"""An upload's way from its bytes to being the team's bot: unpacked, built, checked and kept."""

import shutil
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from arena.bots.entrant import Launched
from arena.checks.model import Step
from arena.config.model import Registration, Tournament
from arena.config.unpacking import unpack
from arena.errors import ArenaError
from arena.files import explaining_write_errors
from arena.storage.teams import Team, TeamsFile, Upload, editing_teams
from arena.text import counted, printable_lines, shorten
from arena.tournament.registration import FROZEN_SUFFIX, stored_bot, uploaded_entrant
from arena.web.teams.bot_tests import BotTest, CheckQueue
from arena.web.teams.forms import sentence

_MAX_LOG = 16_000  # characters, of the build's and of the check's
_KIND = "upload"


@dataclass(eq=False, kw_only=True)
class _UploadCheck(BotTest):
    kind = _KIND
    practises = False

    team: Team
    upload: Upload
    note: str  # on what was left out
    pending: ExitStack  # closed once the result is stored

    def conclude(self) -> None:
        assert isinstance(self.bot, Launched) and self.tournament.registration is not None
        parts = [self.note, self.build_log[-_MAX_LOG:], shorten(_log_of(self.steps), _MAX_LOG)]
        upload = replace(self._judged(), log=printable_lines("\n\n".join(filter(None, parts))))
        with self.pending:
            _settle(self.tournament.registration, self.team, upload, stored_bot(self.bot))

    def _judged(self) -> Upload:
        if failure := next((step for step in self.steps if step.status == "fail"), None):
            verdict = f"{sentence(failure.detail).rstrip('.')}. {failure.fix}".strip()
            return replace(self.upload, state="failed", verdict=verdict)
        if self.stopped:
            return replace(self.upload, state="unchecked", verdict=self.stopped)
        warnings = sum(step.status == "warning" for step in self.steps)
        remark = f", with {counted(warnings, 'warning')} in its log" if warnings else ""
        return replace(self.upload, state="passed", verdict=f"It passed the check{remark}.")


def _log_of(steps: Iterable[Step]) -> str:
    lines = []
    for step in steps:
        lines.append(f"{step.status.upper():<8}{step.title}: {step.detail}")
        if step.status in ("fail", "warning"):
            exchange = {"Request": step.request, "Reply": step.reply}
            lines += filter(None, [step.fix, step.log])
            lines += [f"{title}: {text}" for title, text in exchange.items() if text]
    return "\n".join(lines)


class UploadReceiver:
    def __init__(self, checks: CheckQueue) -> None:
        self._checks = checks
        self._unpacking = threading.Lock()  # one at a time bounds the memory that it takes
        self._pending: set[str] = set()  # the ids of uploads that will still get a result

    def receive(self, team: Team, tournament: Tournament, filename: str, content: bytes) -> Upload:
        """Records the upload, and starts its check unless it fails to unpack."""
        registration = tournament.registration
        assert registration is not None
        with self._unpacking, ExitStack() as pending:
            with editing_teams(registration.teams_path) as teams:
                upload = teams.add_upload(team, shorten(filename, 100))
                self._pending.add(upload.id)
                pending.callback(self._pending.discard, upload.id)
            folder = registration.uploads_folder / upload.id
            with explaining_write_errors(folder):
                folder.parent.mkdir(mode=0o700, exist_ok=True)
                folder.mkdir()
                try:
                    bot, note = unpack(filename, content, folder)
                except ArenaError as error:
                    verdict = str(error) if str(error).startswith("bot.toml") else sentence(error)
                    _settle(registration, team, replace(upload, state="failed", verdict=verdict))
                    return upload
            entrant = uploaded_entrant(team, upload.id, stored_bot(bot), tournament)
            check = _UploadCheck(
                entrant, tournament, team=team, upload=upload, note=note, pending=pending.pop_all()
            )
            self._checks.stop(team.name, "A newer upload took its place.", _KIND)
            self._checks.submit(check)
        return upload

    def uploads(self, teams: TeamsFile, team: Team) -> list[Upload]:
        """Newest first. While `teams` is open no result can be stored, so none is missed."""
        return [self._as_it_stands(team, each) for each in teams.uploads(team)]

    def _as_it_stands(self, team: Team, upload: Upload) -> Upload:
        if upload.state != "checking":
            return upload
        if upload.id not in self._pending:
            return replace(upload, state="unchecked", verdict="The site stopped during the check.")
        check = self._checks.latest(team.name, _KIND)
        if not isinstance(check, _UploadCheck) or check.upload.id != upload.id:
            return replace(upload, verdict="One moment…")
        if place := self._checks.place_in_queue(check):
            return replace(upload, verdict=f"You are number {place} in line…")
        return replace(upload, verdict=f"{check.progress}…")


def _settle(registration: Registration, team: Team, upload: Upload, bot: str | None = None) -> None:
    """Stores the result, and deletes the code that the team can no longer go back to."""
    with editing_teams(registration.teams_path) as teams:
        teams.settle_upload(upload, bot)
        teams.forget_old_uploads(team)
        needed = {each.id for each in teams.uploads(team) if each.state in ("checking", "passed")}
        folders = list(registration.uploads_folder.glob(f"{team.number}-*"))
        needed |= {each.stem for each in folders if each.suffix == FROZEN_SUFFIX}
        spare = [folder for folder in folders if folder.stem not in needed]  # ID and ID.builds
    for folder in spare:
        shutil.rmtree(folder, ignore_errors=True)
