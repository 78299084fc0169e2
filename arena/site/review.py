"""What review.js adds to a replay: the chances to win, the lucky cards and the mistakes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

import msgspec
from msgspec import Struct

from arena.analysis.evaluator import doubt
from arena.analysis.luck import chart
from arena.analysis.mistakes import KINDS
from arena.bots.entrant import Limits
from arena.protocol.transcript import Transcript
from arena.referee.record import PlayedGame
from arena.rules import Rules
from arena.rules.notation import FORFEIT, from_token, to_token
from arena.site.habits import GameMistake, Habits, find_mistakes, habits_of
from arena.site.rendering import Site, game_address
from arena.site.replay import Frame, frame_of, replay_page
from arena.site.totals import GameSummary
from arena.storage.results import Store

_MARKED, _LUCKY = 4, 8  # mistakes of a seat, and lucky cards of a game
_LEAST_LUCK = 0.05


class MarkedMistake(Struct):
    position: int
    seat: int
    name: str
    advice: str
    cost: float
    played: int  # how many moves the line that was played has
    better: list[Frame]
    request: msgspec.Raw


class GameReview(Struct, omit_defaults=True):
    chances: list[list[int]] = []  # by seat and position, in percent
    lucky: list[tuple[int, int, float]] = []  # position, seat and gain
    mistakes: list[MarkedMistake] = []
    problem: str | None = None  # why there is nothing


def review_of(
    game: PlayedGame, rules: Rules, by_seat: Iterable[Sequence[GameMistake]]
) -> GameReview:
    """`by_seat` has what `find_mistakes` found, for the seats that are of interest."""
    if reason := doubt(rules):
        return GameReview(problem=f"This variant cannot be judged: {reason}.")
    points = chart(rules, bytes.fromhex(game.key), game.moves, game.absent)
    gains = [(max(point.luck), position, point) for position, point in enumerate(points)]
    marked = [mistake for mistakes in by_seat for mistake in _worth_marking(mistakes)]
    requests = _requests(game, rules, {mistake.position for mistake in marked})
    return GameReview(
        chances=[[round(100 * each.chances[s]) for each in points] for s in range(rules.players)],
        lucky=[
            (position, point.luck.index(gain), gain)
            for gain, position, point in sorted(gains, reverse=True)[:_LUCKY]
            if gain >= _LEAST_LUCK
        ],
        mistakes=[
            MarkedMistake(
                each.position,
                each.seat,
                KINDS[each.kind].name,
                KINDS[each.kind].advice,
                each.cost,
                len(each.played),
                [frame_of(to_token(move), each.seat, rules) for move in each.better],
                msgspec.Raw(requests[each.position]),
            )
            for each in sorted(marked, key=lambda each: -each.cost)
        ],
    )


def _worth_marking(mistakes: Sequence[GameMistake]) -> Iterator[GameMistake]:
    """The costliest few, and the costliest of each kind, which a habit may give as an example."""
    kinds = set()
    for rank, mistake in enumerate(mistakes):
        if rank < _MARKED or mistake.kind not in kinds:
            yield mistake
        kinds.add(mistake.kind)


def _requests(played: PlayedGame, rules: Rules, positions: set[int]) -> dict[int, bytes]:
    """What a bot that answers one move at a time is sent at each of `positions`."""
    game, limits, requests = played.dealt(rules), played.limits or Limits(), {}
    transcript = Transcript(game, played.game)
    for position, token in enumerate(played.moves.split()):
        if position in positions or len(game.legal_moves()) > 1:
            request = transcript.move_request(limits.move_ms, limits.bank_ms, copy=False)
            if position in positions:
                requests[position] = msgspec.json.encode(request)
        if token == FORFEIT:
            game.forfeit()
        else:
            transcript.apply(from_token(token))
    return requests


def review_sample(
    site: Site,
    bots: Iterable[str],
    store: Store,
    replays: Mapping[str, Sequence[GameSummary]],
    put: Callable[[str, bytes], bool],
    moves: int,
) -> dict[str, Habits]:
    """Gives `put` some of the bots' `replays` anew, with reviews, for as long as it has room."""
    found: dict[str, list[list[GameMistake]]] = {bot: [] for bot in bots}
    own = {(bot, game.game) for bot in found for game in replays.get(bot, ())}
    for game, rules in _sample(store, replays, moves):
        seats = [seat for seat in range(rules.players) if seat not in game.absent]
        by_seat = [find_mistakes(game, rules, seat) for seat in seats]
        review = review_of(game, rules, by_seat)
        page = replay_page(
            site, game, rules, link_bots=found.keys() >= set(game.seats), review=review
        )
        if not put(game_address(game.game), page.encode()):
            break
        for seat, mistakes in zip(seats, by_seat, strict=True):
            if (game.seats[seat], game.game) in own:  # on a ladder, it may have changed or left
                found[game.seats[seat]].append(mistakes)
    return {bot: habits_of(games) for bot, games in found.items()}


def _sample(
    store: Store, replays: Mapping[str, Sequence[GameSummary]], moves_left: int
) -> Iterator[tuple[PlayedGame, Rules]]:
    """A game of each bot in turn. Ids are hashes, so their order is a fair draw that repeats."""
    queues = [sorted(game.game for game in replays[bot]) for bot in sorted(replays)]
    for game_id in dict.fromkeys(each for row in zip_longest(*queues) for each in row if each):
        game = store.game(game_id).game
        rules, moves = store.played_rules(game.variant), len(game.moves.split())
        if rules and not doubt(rules) and 0 < moves <= moves_left:
            moves_left -= moves
            yield game, rules
