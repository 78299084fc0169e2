"""Tells from a roster's headings which columns hold the name, the URL and the token."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from arena.errors import ArenaError, quoted
from arena.text import name_key

_MAX_HEADINGS = 1000
_FILLER = {"what", "is", "the", "of", "for", "s", "please", "enter", "optional", "required"}
_ENTRANT = {"team", "bot", "entrant", "entry", "teams", "bots"}
_PERSON = {"captain", "contact", "coach", "leader", "lead", "member", "members", "teacher"}
_PERSON |= {"author", "owner", "manager", "mentor", "developer", "respondent", "submitter"}
# These headings show that the roster is the export of a sign-up form.
_FORM = {"email", "mail", "timestamp", "completion", "submitted", "username"}
_FORM |= {"zeitstempel", "horodateur", "temporal", "tijdstempel", "tidsstempel", "startzeit"}
_ANY_PERSON = {"your", "full", "player", "student", "participant", "display"}
_URL = {"url", "uri", "endpoint", "urls"}
_NOT_A_BOT = {"email", "mail", "repo", "repository", "github", "gitlab", "source", "code", "logo"}
_HINT_OF_URL = re.compile(r"(?i)ur[li]|endpoint|link|address")
_JOINED = re.compile(r"\b(team|bot)(name|url|token)\b")


class Columns(NamedTuple):
    name: int
    url: int
    token: int | None
    names_people: bool  # the names may well be those of whoever filled in a form


def find_columns(row: Sequence[str], name_heading: str | None) -> Columns | None:
    """None if `row` is no header."""
    if len(row) - row.count("") > _MAX_HEADINGS:
        raise ArenaError(f"the row is over the limit of {_MAX_HEADINGS:,} columns. Delete some.")
    if not _HINT_OF_URL.search(unicodedata.normalize("NFKC", " ".join(row))):
        return None  # far quicker than weighing each cell
    headings = {column: _words(cell) for column, cell in enumerate(row) if cell}
    urls = _best_columns(headings, _url_score)
    tokens = _best_columns(headings, _token_score)
    if name_heading is None:
        names = _name_columns(headings)
    else:
        names = [column for column in headings if name_key(row[column]) == name_key(name_heading)]
    if not names or not urls or {*names} & {*urls}:
        return None
    for role, best in (("name", names), ("url", urls), ("token", tokens)):
        if len(best) > 1:
            fix = 'Rename the one that is not, for instance to "note".'
            if role == "name" and name_heading is None:
                fix = f"Say which in the tournament file, as in {name_column_key(row[best[1]])}"
            raise ArenaError(
                f"the columns {quoted(row[best[0]])} and {quoted(row[best[1]])} could both be "
                f"the bot's {role}. {fix}"
            )
    if tokens and "env" in headings[tokens[0]]:
        raise ArenaError(
            f"a roster cannot name environment variables, as {quoted(row[tokens[0]])} does. "
            'Use a column "token", or enter these bots under [[bots]] with token_env.'
        )
    chosen = headings[names[0]]
    # In a form's export, a plain "Name" is often the respondent's own.
    is_personal = chosen & _ANY_PERSON or any(each & _FORM for each in headings.values())
    names_people = name_heading is None and bool(is_personal) and not chosen & _ENTRANT
    return Columns(names[0], urls[0], tokens[0] if tokens else None, names_people)


def name_column_key(heading: str) -> str:
    return f"roster_name_column = {quoted(heading)}"


def _name_columns(headings: Mapping[int, set[str]]) -> list[int]:
    """A plain "Name" beside a team's column is a person's in a form, and elsewhere is unclear."""
    teams = _best_columns(headings, _team_name_score)
    plain = [column for column, words in headings.items() if words in ({"name"}, {"names"})]
    if teams and any(words & _FORM for words in headings.values()):
        return teams
    return [*plain, *teams] or _best_columns(headings, _personal_name_score)


def _words(heading: str) -> set[str]:
    # Advice in brackets, as in "Bot URL (https://...)", is not part of the heading.
    text = re.sub(r"\(.*?\)", " ", unicodedata.normalize("NFKC", heading[:200]), flags=re.DOTALL)
    if "://" in text and len(text.split()) == 1:
        return set()  # a bot's URL, whatever words it holds
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-zR])", " ", text.replace("GitH", "Gith")).casefold()
    return set(re.findall(r"[^\W_]+", _JOINED.sub(r"\1 \2", text))) - _FILLER


def _best_columns(headings: Mapping[int, set[str]], fit: Callable[[set[str]], int]) -> list[int]:
    fits = {column: fit(words) for column, words in headings.items()}
    best = max(fits.values(), default=0)
    return [column for column, each in fits.items() if each == best > 0]


def _team_name_score(words: set[str]) -> int:
    """How well a heading fits, from 0 for not at all."""
    if words & (_PERSON | _URL | {"token"}) or not words & _ENTRANT:
        return 0
    rest = words - _ENTRANT - {"your", "name", "names"}
    if words & {"name", "names"}:
        # "Team rep name" may be a person's, so it does not beat "Team".
        return 1 if rest else 2
    return int(rest <= {"called", "which", "are", "you", "on", "in"})


def _personal_name_score(words: set[str]) -> int:
    if words & {"name", "names"}:
        return int(words <= _ANY_PERSON | {"name", "names"})
    return int(words in ({"player"}, {"participant"}))


def _url_score(words: set[str]) -> int:
    if words & (_NOT_A_BOT | {"token"}):
        return 0
    rest = words - _ENTRANT - {"your", "http", "https", "server", "web", "public", "api", "to"}
    if words & _URL:
        return 4 if rest <= _URL else 3 if "bot" in words else 1
    return 2 if rest in ({"link"}, {"address"}) else 0


def _token_score(words: set[str]) -> int:
    if not words & {"token", "tokens"}:
        return 0
    rest = words - _ENTRANT - {"token", "tokens", "your", "if", "any"}
    if rest <= {"bearer", "auth", "access", "api", "secret", "authorization", "authentication"}:
        return 3
    # Some other service's token must not be sent to the bot.
    return 0 if words & _NOT_A_BOT else 2 if "bot" in words else 1
