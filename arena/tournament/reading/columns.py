"""Finds a roster's name, URL and token columns among the headings that people give them."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from arena.errors import ArenaError
from arena.tournament.reading.refusals import quoted

_FILLER = {"what", "is", "the", "of", "for", "s", "please", "enter", "optional", "required"}
_ENTRANT = {"team", "bot", "entrant", "entry", "teams", "bots"}
_PERSON = {"captain", "contact", "coach", "leader", "lead", "member", "members", "teacher"}
_ANY_PERSON = {"your", "full", "player", "student", "participant", "display"}
_URL = {"url", "uri", "endpoint", "urls"}
_NOT_A_BOT = {"email", "mail", "repo", "repository", "github", "gitlab", "source", "code", "logo"}
_JOINED = re.compile(r"\b(team|bot)(name|url|token)\b")


class Columns(NamedTuple):
    name: int
    url: int
    token: int | None


def find_columns(row: Sequence[str]) -> Columns | None:
    """None if `row` is no header."""
    headings = [_words(cell) for cell in row]
    urls = _best(headings, _as_url)
    tokens = _best(headings, _as_token)
    names = _best(headings, _as_name)
    if not names or not urls or {*names} & {*urls}:
        return None
    for role, best in (("name", names), ("url", urls), ("token", tokens)):
        if len(best) > 1:
            raise ArenaError(
                f"the columns {quoted(row[best[0]])} and {quoted(row[best[1]])} could both be "
                f'the bot\'s {role}. Rename the one that is not, for instance to "note".'
            )
    if tokens and "env" in headings[tokens[0]]:
        raise ArenaError(
            f"a roster cannot name environment variables, as {quoted(row[tokens[0]])} does. "
            'Use a column "token", or enter these bots under [[bots]] with token_env.'
        )
    return Columns(names[0], urls[0], tokens[0] if tokens else None)


def _words(heading: str) -> set[str]:
    # Advice in brackets, as in "Bot URL (https://...)", is not part of the heading.
    text = re.sub(r"\(.*?\)", " ", unicodedata.normalize("NFKC", heading[:200]), flags=re.DOTALL)
    if "://" in text and len(text.split()) == 1:
        return set()  # a bot's URL, whatever words it holds
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-zR])", " ", text.replace("GitH", "Gith")).casefold()
    return set(re.findall(r"[^\W_]+", _JOINED.sub(r"\1 \2", text))) - _FILLER


def _best(headings: Sequence[set[str]], fit: Callable[[set[str]], int]) -> list[int]:
    fits = [fit(words) for words in headings]
    best = max(fits, default=0)
    return [column for column, each in enumerate(fits) if each == best > 0]


def _as_name(words: set[str]) -> int:
    """How well a heading fits, from 0 for not at all."""
    if words & (_PERSON | _URL | {"token"}):
        return 0
    if words & {"name", "names"}:
        rest = words - {"name", "names"}
        if not rest or (rest & _ENTRANT and rest <= _ENTRANT | {"your"}):
            return 4
        return 3 if rest & _ENTRANT else int(rest <= _ANY_PERSON)
    if words & _ENTRANT and words <= _ENTRANT | {"your", "called"}:
        return 2
    return int(words in ({"player"}, {"participant"}))


def _as_url(words: set[str]) -> int:
    if words & (_NOT_A_BOT | {"token"}):
        return 0
    rest = words - _ENTRANT - {"your", "http", "https", "server", "web", "public", "api", "to"}
    if words & _URL:
        return 4 if rest <= _URL else 3 if "bot" in words else 1
    return 2 if rest in ({"link"}, {"address"}) else 0


def _as_token(words: set[str]) -> int:
    if not words & {"token", "tokens"}:
        return 0
    rest = words - _ENTRANT - {"token", "tokens", "your", "if", "any"}
    if rest <= {"bearer", "auth", "access", "api", "secret", "authorization", "authentication"}:
        return 3
    # Some other service's token must not be sent to the bot.
    return 0 if words & _NOT_A_BOT else 2 if "bot" in words else 1
